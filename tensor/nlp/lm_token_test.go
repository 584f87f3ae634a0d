package nlp_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nlp"
	"github.com/gox-notebook/gox/tensor/nn"
)

// A batch takes the ordinary ops, and a lone sequence the fused ones.
func TestALoneSequenceIsAsInABatch(t *testing.T) {
	agree := func(what string, lm *nlp.LM) []int {
		t.Helper()
		options := []nlp.Option{nlp.MaxTokens(24), nlp.EndTokens(), nlp.RepetitionPenalty(4)}
		var want []int
		for row, id := range lm.ContinueBatch([][]int{someIDs, someIDs}, options...) {
			if row == 0 {
				want = append(want, id)
			}
		}
		if got := slices.Collect(lm.Continue(someIDs, options...)); !slices.Equal(got, want) {
			t.Errorf("%s gave %v, want %v", what, got, want)
		}
		return want
	}
	for _, family := range lmFamilies[:4] {
		for _, factor := range []int{3, 16} {
			dir := wideLM(t, family, factor, false)
			lm, _ := openLM(t, dir)
			agree(family, lm)
			for _, bits := range []int{8, 4} {
				lm, _ := openQuantized(t, dir, bits)
				agree(fmt.Sprint(family, factor, " in ", bits), lm)
			}
		}
	}
	for _, changes := range []lmJSON{{"hidden_act": "relu"}, {"rope_theta": 3}, {"rope_scaling": lmJSON{"type": "linear", "factor": 8}}} {
		lm, _ := openLM(t, tinyLM(t, "llama", tensor.Float32, changes))
		agree(fmt.Sprint(changes), lm)
	}
	lm, _ := openLM(t, tinyLM(t, "llama", tensor.Float32, nil))
	before := agree("before LoRA", lm)
	nn.AddLoRA(lm, 2, 4, nn.Targets("*.down_proj"))
	for _, p := range nn.Params(lm) {
		p.AddInPlace(1)
	}
	if slices.Equal(agree("with LoRA", lm), before) {
		t.Error("the adapters changed nothing")
	}
}

func TestAQuantizedLMAsItChanges(t *testing.T) {
	for _, family := range lmFamilies[:4] {
		lm, device := openQuantized(t, wideLM(t, family, 4, false), 4)
		agree := func(when string) {
			options := []nlp.Option{nlp.MaxTokens(12), nlp.EndTokens(), nlp.RepetitionPenalty(4)}
			var want []int
			for row, id := range lm.ContinueBatch([][]int{someIDs, someIDs}, options...) {
				if row == 0 {
					want = append(want, id)
				}
			}
			var running sync.WaitGroup
			for range 4 {
				running.Go(func() {
					if got := slices.Collect(lm.Continue(someIDs, options...)); !slices.Equal(got, want) {
						t.Errorf("%s %s gave %v, want %v", family, when, got, want)
					}
				})
			}
			running.Wait()
		}
		nn.AddLoRA(lm, 2, 4, nn.Targets("*.k_proj", "*.gate_proj"))
		for _, p := range nn.Params(lm) {
			p.AddInPlace(0.1)
		}
		nn.To(lm, storage.CPU(1))
		nn.To(lm, device)
		agree("adapted and moved")
		nn.MergeLoRA(lm)
		agree("with floats among its matrices")
		nn.As(lm, tensor.BFloat16)
		agree("as halves")
	}
}

func TestAConversationGoesInAndOutOfAutocast(t *testing.T) {
	lm, _ := openLM(t, tinyLM(t, "llama", tensor.BFloat16, nil))
	talk := lm.NewConversation()
	defer talk.Free()
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float32} {
		tensor.Autocast(dtype, func() {
			afresh := wholeText(lm.Chat(append(slices.Clone(talk.Messages), nlp.Message{Role: "user", Content: "a"}), nlp.MaxTokens(4)))
			want(t, wholeText(talk.Say("a", nlp.MaxTokens(4))), afresh)
		})
	}
}

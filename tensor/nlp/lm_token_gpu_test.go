//go:build cuda

package nlp_test

import (
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nlp"
	"github.com/gox-notebook/gox/tensor/nn"
)

// A GPU does not round its inputs, so a quantised model there is as its floats are on the CPU.
func TestTheTokensOfAnLMOnAGPU(t *testing.T) {
	gpu := gputest.GPU(t, 0)
	options := []nlp.Option{nlp.MaxTokens(6), nlp.EndTokens(), nlp.RepetitionPenalty(4)}
	for _, c := range []struct {
		family       string
		factor, bits int
	}{{"llama", 4, 32}, {"qwen2", 4, 16}, {"gpt2", 4, 16}, {"qwen3", 4, 8}, {"mistral", 16, 4}} {
		dir := wideLM(t, c.family, c.factor, true)
		var loading []nlp.Option
		if c.bits <= 8 {
			loading = append(loading, nlp.Quantize(c.bits))
		}
		cpu, err := nlp.LoadLM(dir, loading...)
		noError(t, err)
		defer cpu.Free()
		lm, err := nlp.LoadLM(dir, append(loading, nlp.On(gpu))...)
		noError(t, err)
		defer lm.Free()
		if nn.As(cpu, tensor.Float32); c.bits == 32 {
			nn.As(lm, tensor.Float32)
		}
		if got, want := slices.Collect(lm.Continue(someIDs, options...)), slices.Collect(cpu.Continue(someIDs, options...)); !slices.Equal(got, want) {
			t.Errorf("%+v gave %v, want %v", c, got, want)
		}
	}
}

// A model's first step is launched kernel by kernel, and so can be counted.
func TestTheLaunchesOfAnLMOnAGPU(t *testing.T) {
	gputest.NeedDouble(t)
	lm, err := nlp.LoadLM(tinyLM(t, "llama", tensor.BFloat16, nil), nlp.On(gputest.GPU(t, 0)))
	noError(t, err)
	defer lm.Free()
	// A layer has four products, a rotation, two writes to the cache, attention, and here two fresh pages to fill.
	// Around the layers are the embedding, which is then widened, a norm and the head.
	const want = 2*(8+2) + 4
	if got := gputest.Count(t, func() { _ = slices.Collect(lm.Continue([]int{1}, nlp.MaxTokens(1))) }).Kernels; got != want {
		t.Errorf("got %d launches, want %d", got, want)
	}
}

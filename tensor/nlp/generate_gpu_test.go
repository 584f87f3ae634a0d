//go:build cuda

package nlp_test

import (
	"fmt"
	"iter"
	"slices"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nlp"
)

func TestDecodingWithAnLMOnAGPU(t *testing.T) {
	gpu := gputest.GPU(t, 0)
	prompt := slices.Repeat([]int{3, 1, 4, 1, 5, 9, 2, 6}, 15) // so that the cache soon adds a page
	const tokens = 20
	configs := map[string]lmJSON{"llama": {"rope_scaling": lmJSON{"rope_type": "linear", "factor": 2}}}
	for _, family := range lmFamilies {
		t.Run(family, func(t *testing.T) {
			dir := tinyLM(t, family, tensor.Float32, configs[family])
			cpu, _ := openLM(t, dir)
			lm, err := nlp.LoadLM(dir, nlp.On(gpu))
			noError(t, err)
			defer lm.Free()
			// Tokens that are drawn depend on all the logits, and do not fall into a loop.
			generate := func(lm *nlp.LM, prompt []int) iter.Seq[int] {
				return lm.Continue(prompt, nlp.MaxTokens(tokens), nlp.Temperature(2), nlp.Seed(len(prompt)))
			}
			next, stop := iter.Pull(generate(lm, prompt))
			defer stop()
			for i, wanted := range slices.Collect(generate(cpu, prompt)) {
				var id int
				step := func() { id, _ = next() }
				if i < 2 || !gputest.OnDouble() { // the prompt, and the model's first step
					step()
				} else if got := gputest.Count(t, step); got.Graphs != 1 || got.Kernels+got.Copies != 0 || got.Waits != 1 {
					t.Errorf("token %d: got %+v, want one graph and the wait for its logits", i, got)
				}
				if id != wanted {
					t.Fatalf("token %d is %d, want %d", i, id, wanted)
				}
			}

			// There is a graph for one page, one for the step that adds the second, and one for both.
			// A window then drops the first page, and the first graph serves again.
			if kept := (*pool.Device)(gpu).Driver().Kept().Graphs; len(kept) != 1 || kept[0].Count != 3 {
				t.Errorf("got %+v, want three graphs", kept)
			}

			var workers sync.WaitGroup
			for n := range 3 {
				workers.Go(func() {
					want(t, slices.Collect(generate(lm, prompt[:n+1])), fmt.Sprint(slices.Collect(generate(cpu, prompt[:n+1]))))
				})
			}
			workers.Wait()
			batch := func(lm *nlp.LM) (all [][2]int) { // padded, and so with a mask that grows
				for row, id := range lm.ContinueBatch([][]int{{1}, {2, 7, 1, 8}}, nlp.MaxTokens(6), nlp.Temperature(2), nlp.Seed(1)) {
					all = append(all, [2]int{row, id})
				}
				return all
			}
			want(t, batch(lm), fmt.Sprint(batch(cpu)))

			lm.Free()
			if gputest.OnDouble() && gputest.GraphObjects() != 0 {
				t.Errorf("%d graphs are left", gputest.GraphObjects())
			}
		})
	}
}

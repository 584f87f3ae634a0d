package nlp

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/op"
	devices "github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// promptChunk is how many of a prompt's positions are computed at a time, which bounds the working memory.
const promptChunk = 512

// An lmCache is the keys and values of each layer, and the ids that they came from.
type lmCache struct {
	layers []*nn.KVCache
	ids    []int // of the first row
	half   uint8 // of the Autocast that they were computed under
}

func (c *lmCache) free() {
	for _, layer := range c.layers {
		layer.Free()
	}
	*c = lmCache{}
}

// rewind keeps what the cache has in common with a prompt, but for the prompt's last token,
// whose logits are needed.
func (c *lmCache) rewind(prompt []int, windows []int) {
	half, n := callctx.Current().Autocast(), 0
	if half != c.half {
		c.free()
	}
	for n < min(len(c.ids), len(prompt)-1) && c.ids[n] == prompt[n] {
		n++
	}
	c.ids = c.ids[:n]
	err := tensor.Try(func() {
		for _, layer := range c.layers {
			layer.Truncate(n)
		}
	})
	if err != nil { // a window has dropped keys that are needed again
		c.free()
	}
	c.half = half
	for _, window := range windows[len(c.layers):] {
		var option nn.Option
		if window > 0 {
			option = nn.SlidingWindow(window)
		}
		c.layers = append(c.layers, nn.NewKVCache(option))
	}
}

// A sequence is a row of a batch that is being generated.
type sequence struct {
	ids     []int // with padding before it and, once it is done, after it
	padding int
	left    int          // how many more tokens it may have
	seen    map[int]bool // nil if there is no penalty
	random  *rand.Rand
}

// checkPrompts returns a copy that is fit to generate from.
func (m *LM) checkPrompts(s *settings, prompts [][]int) [][]int {
	c := m.about
	return lists.Map(prompts, func(prompt []int) []int {
		if len(prompt) == 0 {
			prompt = c.generation.start
		}
		switch n := len(prompt); {
		case n == 0:
			s.fail("the prompt is empty, and the model has no token to start from")
		case n >= c.context:
			s.fail("the prompt has %d tokens, which leaves no room in the model's context length of %d", n, c.context)
		case s.maxTokens != nil && *s.maxTokens > c.context-n:
			s.fail("the prompt's %d tokens and MaxTokens(%d) pass the model's context length of %d; there is room for %d", n, *s.maxTokens, c.context, c.context-n)
		case s.maxTokens == nil && n >= c.generation.maxLength:
			s.fail("the prompt has %d tokens, and %s has a max_length of %d; pass MaxTokens", n, generationFile, c.generation.maxLength)
		}
		if id, bad := lists.Find(prompt, func(id int) bool { return id < 0 || id >= c.vocabulary }); bad {
			panic(errs.Errorf(s.op, errs.ErrIndex, "the id %d is out of range for a vocabulary of %d tokens", id, c.vocabulary))
		}
		return slices.Clone(prompt)
	})
}

func (m *LM) newSequences(s *settings, prompts [][]int) []*sequence {
	var seed uint64
	if s.seed != nil {
		seed = uint64(*s.seed)
	} else if s.draws() {
		draw := m.maker().Of(tensor.Float64).Rand()
		defer draw.Free()
		seed = math.Float64bits(draw.Item())
	}
	seeds := rand.New(rand.NewPCG(seed, 0))
	longest, g := slices.Max(lists.Map(prompts, func(p []int) int { return len(p) })), &m.about.generation
	return lists.Map(prompts, func(prompt []int) *sequence {
		q := &sequence{padding: longest - len(prompt), left: min(g.maxNew, g.maxLength-len(prompt))}
		q.ids, q.random = append(make([]int, q.padding), prompt...), rand.New(rand.NewPCG(seeds.Uint64(), seeds.Uint64()))
		if s.maxTokens != nil {
			q.left = *s.maxTokens
		}
		if s.penalty != 1 {
			q.seen = lists.Set(prompt)
		}
		return q
	})
}

// A verdict is what the receiver of a token wants next.
type verdict int

const (
	goOn verdict = iota
	endRow
	endAll
)

// decode hands emit each new token of checked prompts, and whether it is its row's last. It reports
// whether emit let it finish. The caller frees the cache, which may be in use only for a single prompt.
func (m *LM) decode(s *settings, prompts [][]int, cache *lmCache, emit func(row, id int, last bool) verdict) bool {
	if len(prompts) == 0 {
		return true
	}
	if callctx.Guess("generation is taken to run to its last token") {
		defer callctx.Dry().Bounded()()
		endless := *s
		endless.ends, s = nil, &endless
	}
	rows, vocabulary := m.newSequences(s, prompts), m.about.vocabulary
	cache.rewind(rows[0].ids, m.about.windows)
	var logits []float32
	for slices.ContainsFunc(rows, func(q *sequence) bool { return q.left > 0 }) {
		for _, q := range rows {
			if q.left > 0 && len(q.ids)-q.padding == m.about.context {
				s.fail("the sequence has reached the model's context length of %d with no end token; pass MaxTokens to end it sooner", m.about.context)
			}
		}
		for len(cache.ids) < len(rows[0].ids) {
			callctx.Current().Check()
			logits = m.step(rows, cache, logits)
		}
		for i, q := range rows {
			if q.left == 0 {
				q.ids = append(q.ids, 0)
				continue
			}
			id := s.choose(logits[i*vocabulary:(i+1)*vocabulary], q.seen, q.random)
			if id < 0 {
				s.fail("the logits are not finite; the weights may be damaged, or training may have diverged")
			}
			if q.ids, q.left = append(q.ids, id), q.left-1; slices.Contains(s.ends, id) {
				q.left = 0
			}
			if q.seen != nil {
				q.seen[id] = true
			}
			switch emit(i, id, q.left == 0) {
			case endRow:
				q.left = 0
			case endAll:
				return false
			}
		}
	}
	return true
}

func (m *LM) maker() tensor.Maker {
	table, _ := m.ends()
	return tensor.On(table.Weight.Device())
}

// step adds up to a chunk of the rows' ids to the cache. If that is all of them, it returns the
// logits of each row's last, in spare if it is not nil.
func (m *LM) step(rows []*sequence, cache *lmCache, spare []float32) []float32 {
	var temps scratch.List
	defer temps.Free()
	on, start := m.maker(), len(cache.ids)
	end := min(len(rows[0].ids), start+promptChunk)
	at := &place{start: start, caches: cache.layers}
	if slices.ContainsFunc(rows, func(q *sequence) bool { return q.padding > 0 }) {
		at.padding = tabulate(&temps, on, rows, 0, end, func(q *sequence, i int) bool { return i < q.padding })
		at.positions = tabulate(&temps, on, rows, start, end, func(q *sequence, i int) int64 {
			return int64(min(max(i-q.padding, 0), m.about.context-1)) // a row that is done may be carried past the context
		})
	}
	ids := tabulate(&temps, on, rows, start, end, func(q *sequence, i int) int64 { return int64(q.ids[i]) })
	var logits *tensor.Tensor
	var stream *cuda.Stream // nil for a prompt, whose launches are long and seldom the same twice
	if end-start == 1 {
		stream = op.StreamOf((*devices.Device)(ids.Device()))
	}
	stream.Replay(&m.about.decoding, func() {
		if hidden := temps.Add(m.hidden(ids, at)); end == len(rows[0].ids) {
			logits = temps.Add(m.logits(temps.Add(lastPosition(hidden))))
		}
	})
	if cache.ids = append(cache.ids, rows[0].ids[start:end]...); logits == nil {
		return nil
	}
	if spare == nil {
		return temps.Add(logits.As(tensor.Float32)).Float32s()
	}
	spare = spare[:0]
	_ = core.Consume("Generate", (*core.Tensor)(logits), array.Float32, func(chunk []byte) error { // this one cannot fail
		spare = append(spare, array.Reinterpret[float32](chunk)...)
		return nil
	})
	return spare
}

// tabulate returns a tensor with a row for each sequence, and a column for each position from start to end.
func tabulate[T bool | int64](temps *scratch.List, on tensor.Maker, rows []*sequence, start, end int, f func(*sequence, int) T) *tensor.Tensor {
	values := make([]T, 0, len(rows)*(end-start))
	for _, q := range rows {
		for i := start; i < end; i++ {
			values = append(values, f(q, i))
		}
	}
	return temps.Add(temps.Add(on.From(values)).Reshape(len(rows), end-start))
}

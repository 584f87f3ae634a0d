package tensor_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/tensor"
)

// drawAlong returns a tensor with at least one axis, and one of its axes.
func drawAlong(t *rapid.T) (*tensor.Tensor, model, int) {
	shape := drawShape(t, 0, 1, 2, 3, 5, 33, 300, 1030, 40_000)
	if len(shape) == 0 {
		shape = []int{17}
	}
	x, m := drawTensor(t, shape, drawDType(t))
	return x, m, rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
}

// mapLines replaces each line along an axis by n values. The lines are numbered.
func (m model) mapLines(axis, n int, f func(number int, line []float64) []float64) model {
	out := model{shape: slices.Clone(m.shape)}
	out.shape[axis] = n
	out.values = make([]float64, product(out.shape))
	inner, line := product(m.shape[axis+1:]), make([]float64, m.shape[axis])
	for number := range product(m.shape[:axis]) * inner {
		block, column := number/inner, number%inner
		for k := range line {
			line[k] = m.values[(block*len(line)+k)*inner+column]
		}
		for k, v := range f(number, line) {
			out.values[(block*n+k)*inner+column] = v
		}
	}
	return out
}

func (m model) lines(axis int) (lines [][]float64) {
	m.mapLines(axis, 0, func(_ int, line []float64) []float64 {
		lines = append(lines, slices.Clone(line))
		return nil
	})
	return lines
}

func TestJoiningOnAnyLayout(t *testing.T) {
	check(t, func(t *rapid.T) {
		x, m, axis := drawAlong(t)
		n := m.shape[axis]
		m.mapLines(axis, n, func(_ int, line []float64) []float64 {
			slices.Reverse(line)
			return line
		}).match(t, "Flip", x.Flip(axis), 0)
		m.mapLines(axis, n+3, func(_ int, line []float64) []float64 {
			return slices.Concat([]float64{4}, line, []float64{4, 4})
		}).match(t, "PadWith", x.PadWith(axis, 1, 2, 4), 0)
		m.match(t, "Concat of Chunk", tensor.Concat(axis, x.Chunk(axis, 3)...), 0)
		m.match(t, "Unstack of Stack", tensor.Stack(axis, x.Neg(), x).Unstack(axis)[1], 0)

		picked := model{shape: []int{0}}
		for _, v := range m.values {
			if v > 2 {
				picked.shape[0], picked.values = picked.shape[0]+1, append(picked.values, v)
			}
		}
		picked.match(t, "MaskedSelect", x.MaskedSelect(x.Gt(2)), 0)
		picked.match(t, "Index of NonZero", x.Index(x.Gt(2).NonZero().Unstack(1)...), 0)
	})
}

func TestIndexingOnAnyLayout(t *testing.T) {
	check(t, func(t *rapid.T) {
		x, m, axis := drawAlong(t)
		n, shape := m.shape[axis], slices.Clone(m.shape)
		shape[axis] = rapid.SampledFrom([]int{0, min(n, 1), n, 2 * n}).Draw(t, "indexes")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "picks"), 0))
		index, picks := drawTensor(t, shape, tensor.Int64)
		for i := range picks.values {
			picks.values[i] = float64(random.IntN(n))
		}
		index.Assign(tensor.From(picks.values).Reshape(shape...))
		values, stored := drawTensor(t, shape, x.DType())
		pickLines, storedLines := picks.lines(axis), stored.lines(axis)

		gathered := func(which func(number int) int) model {
			return m.mapLines(axis, shape[axis], func(number int, line []float64) (out []float64) {
				for _, i := range pickLines[which(number)] {
					out = append(out, line[int(i)])
				}
				return out
			})
		}
		gathered(func(number int) int { return number }).match(t, "Gather", x.Gather(axis, index), 0)
		if len(pickLines) > 0 {
			gathered(func(int) int { return 0 }).match(t, "IndexSelect", x.IndexSelect(axis, tensor.Of(tensor.Int32).From(pickLines[0])), 0)
		}
		scattered := func(combine func(old, v float64) float64) model {
			return m.mapLines(axis, n, func(number int, line []float64) []float64 {
				for k, i := range pickLines[number] {
					line[int(i)] = combine(line[int(i)], storedLines[number][k])
				}
				return line
			})
		}
		scattered(func(_, v float64) float64 { return v }).match(t, "Scatter", x.Scatter(axis, index, values), 0)
		scattered(func(old, v float64) float64 { return old + v }).match(t, "ScatterAdd", x.ScatterAdd(axis, index, values), 0)
	})
}

func TestOrderAndRunningSumsOnAnyLayout(t *testing.T) {
	check(t, func(t *rapid.T) {
		x, m, axis := drawAlong(t)
		n := m.shape[axis]
		m.mapLines(axis, n, func(_ int, line []float64) []float64 {
			for k := 1; k < n; k++ {
				line[k] += line[k-1]
			}
			return line
		}).match(t, "CumSum", x.CumSum(axis), 0)
		for _, p := range []float64{2, 3} {
			m.mapLines(axis, 1, func(_ int, line []float64) []float64 {
				for k, v := range line {
					line[k] = math.Pow(math.Abs(v), p)
				}
				return []float64{math.Pow(sum(line), 1/p)}
			}).match(t, "PNorm", x.PNormKeep(p, axis), 1e-6)
		}

		if x.DType() >= tensor.Float32 && rapid.Bool().Draw(t, "few ties") {
			x.MulInPlace(tensor.Arange(len(m.values)).Sin().Reshape(m.shape...))
			m.values = x.Float64s()
		}
		order := func(first, direction int) model {
			return m.mapLines(axis, first, func(_ int, line []float64) []float64 {
				indexes := make([]float64, n)
				for k := range indexes {
					indexes[k] = float64(k)
				}
				slices.SortFunc(indexes, func(i, j float64) int { // negated, since Go puts NaN first
					return cmp.Or(direction*cmp.Compare(-line[int(j)], -line[int(i)]), cmp.Compare(i, j))
				})
				return indexes[:first]
			})
		}
		order(n, 1).match(t, "ArgSort", x.ArgSort(axis), 0)
		k := min(n, rapid.SampledFrom([]int{0, 1, 3, 40, 500}).Draw(t, "k"))
		_, top := x.TopK(axis, k)
		order(k, -1).match(t, "TopK", top, 0)
	})
}

func TestEinsumAgainstItsDefinition(t *testing.T) {
	check(t, func(t *rapid.T) {
		const letters = "abcd"
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{2, 3, 1, 4, 0}), 4, 4).Draw(t, "sizes")
		subscripts := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 3), 0, 3), 1, 4).Draw(t, "subscripts")
		present := slices.Compact(slices.Sorted(slices.Values(slices.Concat(subscripts...))))
		output := rapid.Permutation(present).Draw(t, "order")[:rapid.IntRange(0, len(present)).Draw(t, "kept")]
		pick := func(from, labels []int) (picked []int) {
			for _, l := range labels {
				picked = append(picked, from[l])
			}
			return picked
		}
		spell := func(labels []int) (word string) {
			for _, l := range labels {
				word += letters[l : l+1]
			}
			return word
		}
		equation, operands, models := "", tensors{}, []model{}
		for _, labels := range subscripts {
			x, m := drawTensor(t, pick(sizes, labels), tensor.Int64)
			equation, operands, models = equation+","+spell(labels), append(operands, x), append(models, m)
		}
		for l := range sizes {
			if !slices.Contains(present, l) {
				sizes[l] = 1
			}
		}
		want := model{pick(sizes, output), make([]float64, product(pick(sizes, output)))}
		eachIndex(sizes, func(index []int) {
			term := 1.0
			for i, m := range models {
				term *= m.values[position(m.shape, pick(index, subscripts[i]))]
			}
			want.values[position(want.shape, pick(index, output))] += term
		})
		equation = equation[1:] + "->" + spell(output)
		want.match(t, equation, tensor.Einsum(equation, operands...), 0)
	})
}

func TestMultinomialFollowsItsWeights(t *testing.T) {
	tensor.Seed(1)
	const n = 20_000
	draws := tensor.From([][]float32{{0, 1, 3, 0}, {2, 0, 0, 2}}).Multinomial(n)
	shares := draws.OneHot(4).Mean(1)
	if want := tensor.From([][]float32{{0, 0.25, 0.75, 0}, {0.5, 0, 0, 0.5}}); !shares.AllClose(want, 0.05, 0) {
		t.Errorf("got %v, want %v", shares, want)
	}
}

func TestEqualAndAllClose(t *testing.T) {
	inf := math.Inf(1)
	of := func(values ...float64) *tensor.Tensor { return tensor.From(values) }
	got := []bool{
		of(1, inf).Equal(of(1, inf)), of(1, inf).AllClose(of(1.05, inf), 0.1, 0), of(0, 0).AllClose(of(0.05), 0, 0.1),
		of(1, 1).Equal(of(1)), of(1, 2).Equal(of(1, 3)), of(1).AllClose(of(1.2), 0.1, 0), of(1).AllClose(of(inf), 1, 1),
		of(math.NaN()).AllClose(of(math.NaN()), 1, 1), tensor.From([]uint8{0}).AllClose(tensor.From([]uint8{255}), 0, 1),
	}
	if want := []bool{true, true, true, false, false, false, false, false, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestExtremesInReductions(t *testing.T) {
	wantValues(t, tensor.Of(tensor.Uint8).Full(255, 5003).Sum(), 255*5003)
	wantValues(t, tensor.From([]float64{0x3p600, 0x4p600}).Norm(), 0x5p600)
	wantValues(t, tensor.From([]float64{0x3p-600, 0x4p-600}).Norm(), 0x5p-600)
	wantValues(t, tensor.From([]float32{0x3p100, 0x4p100}).Norm(), 0x5p100)
	wantValues(t, tensor.From([][]float64{{math.Inf(-1), 1}, {0.1, 0.1}, {-0x1p1023, 0x1p1023}}).Quantile(0.25, 1), math.Inf(-1), 0.1, -0x1p1022)
}

func TestMisusedIndexingIsNamedAndKeepsNothing(t *testing.T) {
	device, on := freshDevice(t)
	x, whole := on.Ones(2, 3), on.Of(tensor.Uint8).Ones(3)
	three, negative, grid, mask := on.From([]int{0, 3}), on.From([]int{-4}), on.From([][]int{{0}, {3}}), on.From([]bool{true, false})
	descending, zeros := on.From([]int{2, 1}), on.Zeros(3)
	live := device.Stats().Live
	for _, c := range []struct {
		kind    error
		message string
		f       func()
	}{
		{tensor.ErrIndex, "Gather: index 3 is out of range for axis 1 of shape [2 3]", func() { x.Gather(1, grid) }},
		{tensor.ErrIndex, "Scatter: index 3 is out of range for axis 0", func() { x.Scatter(0, grid, 1) }},
		{tensor.ErrIndex, "IndexSelect: index -4 is out of range for axis 1 of shape [2 3]; it cannot be negative", func() { x.IndexSelect(1, negative) }},
		{tensor.ErrIndex, "IndexAdd: index 3 is out of range", func() { x.IndexAdd(1, three, 1) }},
		{tensor.ErrIndex, "Index: index -4 is out of range for axis 1", func() { x.Index(mask, negative) }},
		{tensor.ErrIndex, "Index: got indexes for 3 axes", func() { x.Index(mask, whole, whole) }},
		{tensor.ErrIndex, "OneHot: index 3 is out of range", func() { three.OneHot(3) }},
		{tensor.ErrIndex, "BinCount: index -4 is out of range", func() { negative.BinCount(9) }},
		{tensor.ErrDType, "IndexSelect: the indexes are float32", func() { x.IndexSelect(0, x) }},
		{tensor.ErrDType, "IndexSelect: the indexes are bool", func() { x.IndexSelect(0, mask) }},
		{tensor.ErrDType, "MaskedFill: the mask is uint8", func() { x.MaskedFill(whole, 0) }},
		{tensor.ErrDType, "Scatter: the values are float32", func() { whole.Scatter(0, whole, zeros) }},
		{tensor.ErrShape, "Gather: the indexes have shape [2], want as many axes", func() { x.Gather(1, three) }},
		{tensor.ErrShape, "Index: the mask has shape [2], want [3]", func() { whole.Index(mask) }},
		{tensor.ErrShape, "MaskedSelect: shape [2 3] and the mask's [2] do not broadcast", func() { x.MaskedSelect(mask) }},
		{tensor.ErrShape, "IndexPut: cannot write shape [2] into shape [1 3]", func() { x.IndexPut(three, mask) }},
		{tensor.ErrShape, "Concat: tensor 1 has shape [2 1]", func() { tensor.Concat(0, x, grid) }},
		{tensor.ErrShape, "Stack: tensor 1 has shape [2 1]", func() { tensor.Stack(0, x, grid) }},
		{tensor.ErrValue, "Stack: got no tensors", func() { tensor.Stack(0) }},
		{tensor.ErrFreed, "Concat: the tensor is nil", func() { tensor.Concat(0, x, nil) }},
		{tensor.ErrShape, "Split: got sizes [1 1]", func() { x.Split(1, 1, 1) }},
		{tensor.ErrShape, "Split: got sizes [0]", func() { x.Split(1, 0) }},
		{tensor.ErrValue, "Chunk: that makes", func() { x.Chunk(0, math.MaxInt) }},
		{tensor.ErrShape, "Pad: shape", func() { x.Pad(0, math.MaxInt, math.MaxInt) }},
		{tensor.ErrShape, "Tile: shape", func() { x.Tile(math.MaxInt, 2) }},
		{tensor.ErrShape, "PadWith: axis 0 of shape [2 3] is too short", func() { x.PadWith(0, 2, 0, tensor.Reflect) }},
		{tensor.ErrValue, "PadWith: uint8 cannot hold -1", func() { whole.PadWith(0, 1, 1, -1) }},
		{tensor.ErrValue, "MaskedFill: int64 cannot hold 0.5", func() { three.MaskedFill(mask, 0.5) }},
		{tensor.ErrValue, "TopK: cannot take 4 elements", func() { x.TopK(1, 4) }},
		{tensor.ErrValue, "SearchSorted: the tensor is not in ascending order", func() { descending.SearchSorted(three) }},
		{tensor.ErrValue, "Multinomial: the weights must be", func() { zeros.Multinomial(1) }},
		{tensor.ErrValue, "Multinomial: the weights must be", func() { negative.Multinomial(1) }},
		{tensor.ErrValue, "Quantile: q is 50", func() { x.Quantile(50) }},
		{tensor.ErrValue, `Einsum: "ij,jk" is for 2 operands, but got 1`, func() { tensor.Einsum("ij,jk", x) }},
		{tensor.ErrValue, `Einsum: in "i.", got '.'`, func() { tensor.Einsum("i.", x) }},
		{tensor.ErrValue, `Einsum: in "ij->k", the result has k, which no operand has`, func() { tensor.Einsum("ij->k", x) }},
		{tensor.ErrValue, `Einsum: in "ij->ii", the result has i twice`, func() { tensor.Einsum("ij->ii", x) }},
		{tensor.ErrShape, `Einsum: "i" names 1 axes of operand 0`, func() { tensor.Einsum("i", x) }},
		{tensor.ErrShape, `Einsum: in "ij,jk", j has length 2 along axis 0 of operand 1 (shape [2 3]), but 3 before`, func() { tensor.Einsum("ij,jk", x, x) }},
		{tensor.ErrShape, `Einsum: in "ii", i has length 1`, func() { tensor.Einsum("ii", grid) }},
	} {
		wantError(t, c.kind, c.message, c.f)
		wantLive(t, device, live)
	}
	runtime.KeepAlive(tensors{x, whole, three, negative, grid, mask, descending, zeros})
}

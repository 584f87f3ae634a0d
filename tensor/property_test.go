package tensor_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/tensor"
)

func check(t *testing.T, property func(t *rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	// Few draws are needed to show a race, and each costs ten times as much.
	if raceDetector && flag.Lookup("rapid.checks").Value.String() == "100" {
		if err := flag.Set("rapid.checks", "12"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

// A model is a tensor as plain row-major values.
type model struct {
	shape  []int
	values []float64
}

func product(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// eachIndex visits every index of shape in row-major order.
func eachIndex(shape []int, visit func(index []int)) {
	index := make([]int, len(shape))
	for range product(shape) {
		visit(index)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			index[axis] = 0
		}
	}
}

// position finds an index of a shape to which this one is broadcast.
func position(shape, index []int) (at int) {
	for axis, size := range shape {
		at = at*size + min(index[len(index)-len(shape)+axis], size-1)
	}
	return at
}

// drawShape favours the sizes at which kernels change their path.
func drawShape(t *rapid.T, sizes ...int) []int {
	shape := rapid.SliceOfN(rapid.SampledFrom(sizes), 0, 4).Draw(t, "shape")
	for product(shape) > largest {
		shape = shape[1:]
	}
	return shape
}

// largest bounds a drawn tensor. It is enough for several parallel tasks.
const largest = 150_000

var anySizes = []int{0, 1, 2, 3, 5, 33, 130, 1030, 70_000}

// drawTensor returns small whole numbers, on which float arithmetic is exact, in
// a layout with permuted axes, gaps or an offset.
func drawTensor(t *rapid.T, shape []int, dtype tensor.DType) (*tensor.Tensor, model) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	m := model{shape, make([]float64, product(shape))}
	for i := range m.values {
		m.values[i] = float64(random.IntN(19) - 9)
	}
	if dtype >= tensor.Float32 && len(m.values) > 0 && random.IntN(4) == 0 {
		m.values[random.IntN(len(m.values))] = []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)]
	}

	order := make([]int, len(shape))
	for i := range order {
		order[i] = i
	}
	if random.IntN(2) == 0 {
		order = random.Perm(len(shape))
	}
	stored, back := make([]int, len(shape)), make([]int, len(shape))
	for i, axis := range order {
		stored[i], back[axis] = shape[axis], i
	}
	x := tensor.Of(dtype).Full(77, stored...)
	if axis := random.IntN(2*len(shape) + 1); axis < len(shape) {
		step, n := 1+random.IntN(2), stored[axis]
		stored[axis] = 2*n + 1
		x = tensor.Of(dtype).Full(77, stored...).SliceStep(axis, 1, 1+step*n, step)
	}
	x = x.Permute(back...)
	x.Assign(tensor.From(m.values).Reshape(shape...))
	return x, m
}

func drawDType(t *rapid.T) tensor.DType {
	return rapid.SampledFrom([]tensor.DType{tensor.Float32, tensor.Float64, tensor.Int32, tensor.Int64}).Draw(t, "dtype")
}

func (m model) match(t *rapid.T, what string, got *tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape(), m.shape) {
		t.Fatalf("%s has shape %v, want %v", what, got.Shape(), m.shape)
	}
	for i, g := range got.Float64s() {
		w := m.values[i]
		if g != w && (!math.IsNaN(g) || !math.IsNaN(w)) && (math.IsInf(w, 0) || !(math.Abs(g-w) <= tolerance*max(1, math.Abs(w)))) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, g, w)
		}
	}
}

func TestElementwiseOnAnyLayout(t *testing.T) {
	check(t, func(t *rapid.T) {
		shape := drawShape(t, anySizes...)
		other := slices.Clone(shape[rapid.IntRange(0, len(shape)).Draw(t, "dropped"):])
		for axis := range other {
			if rapid.Bool().Draw(t, "broadcast") {
				other[axis] = 1
			}
		}
		dtype := drawDType(t)
		x, a := drawTensor(t, shape, dtype)
		y, b := drawTensor(t, other, dtype)
		want := model{shape: shape}
		eachIndex(shape, func(index []int) {
			want.values = append(want.values, a.values[position(shape, index)]-b.values[position(other, index)])
		})
		a.match(t, "Clone", x.Clone(), 0)
		want.match(t, "Sub", x.Sub(y), 0)
		want.match(t, "reversed Sub", y.Expand(shape...).Sub(x).Neg(), 0)
		greater := model{shape: shape}
		eachIndex(shape, func(index []int) {
			u, v := a.values[position(shape, index)], b.values[position(other, index)]
			if u > v {
				v = u
			}
			greater.values = append(greater.values, v)
		})
		mask := x.Gt(y)
		if len(shape) > 1 {
			mask = mask.T().Clone().T()
		}
		greater.match(t, "Where", tensor.Where(mask, x, y), 0)
		x.SubInPlace(y)
		want.match(t, "SubInPlace", x, 0)
	})
}

func TestReshapeKeepsTheOrder(t *testing.T) {
	check(t, func(t *rapid.T) {
		for range 10 {
			shape := drawShape(t, 1, 2, 3, 4, 6)
			x, m := drawTensor(t, shape, tensor.Int32)
			if rapid.Bool().Draw(t, "expanded") {
				x, m.values = x.Expand(append([]int{2}, shape...)...), slices.Repeat(m.values, 2)
			}
			m.shape = nil
			for left := len(m.values); left > 1; {
				if size := rapid.IntRange(1, 6).Draw(t, "size"); left%size == 0 && (size > 1 || len(m.shape) < 3) {
					m.shape, left = append(m.shape, size), left/size
				} else if left%2 == 0 {
					m.shape, left = append(m.shape, 2), left/2
				} else {
					m.shape, left = append(m.shape, 3), left/3
				}
			}
			m.match(t, "Reshape", x.Reshape(m.shape...), 0)
		}
	})
}

func sum(x []float64) (total float64) {
	for _, v := range x {
		total += v
	}
	return total
}

func variance(x []float64) (squares float64) {
	mean := sum(x) / float64(len(x))
	for _, v := range x {
		squares += (v - mean) * (v - mean)
	}
	return squares / float64(len(x)-1)
}

func logSumExp(x []float64) (total float64) {
	for _, v := range x {
		total += math.Exp(v)
	}
	return math.Log(total)
}

func argMax(x []float64) float64 {
	top := slices.Max(x)
	return float64(slices.IndexFunc(x, func(v float64) bool { return v == top || math.IsNaN(v) }))
}

func TestReductionsOnAnyLayout(t *testing.T) {
	check(t, func(t *rapid.T) {
		shape := append(drawShape(t, anySizes[1:]...), 1)
		x, m := drawTensor(t, shape, drawDType(t))
		axes, kept := []int{-1}, slices.Clone(shape)
		for axis := range len(shape) - 1 {
			if rapid.Bool().Draw(t, "reduced") {
				axes, kept[axis] = append(axes, axis), 1
			}
		}
		groups := make([][]float64, product(kept))
		eachIndex(shape, func(index []int) {
			groups[position(kept, index)] = append(groups[position(kept, index)], m.values[position(shape, index)])
		})
		for _, c := range []struct {
			name      string
			reduce    func(...int) *tensor.Tensor
			of        func([]float64) float64
			tolerance float64
		}{
			{"Sum", x.SumKeep, sum, 0}, {"Min", x.MinKeep, slices.Min[[]float64], 0}, {"ArgMax", x.ArgMaxKeep, argMax, 0},
			{"Var", x.VarKeep, variance, 1e-6}, {"LogSumExp", x.LogSumExpKeep, logSumExp, 1e-6},
		} {
			want := model{shape: kept}
			for _, group := range groups {
				want.values = append(want.values, c.of(group))
			}
			want.match(t, c.name, c.reduce(axes...), c.tolerance)
		}

		axis := rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		x = x.Clamp(-9, 9)
		logs := x.Sub(x.LogSumExpKeep(axis))
		model{shape, logs.Float64s()}.match(t, "LogSoftmax", x.LogSoftmax(axis), 1e-5)
		model{shape, logs.Exp().Float64s()}.match(t, "Softmax", x.Softmax(axis), 1e-5)
	})
}

func TestMatMulOnAnyLayout(t *testing.T) {
	check(t, func(t *rapid.T) {
		size := func() int { return rapid.SampledFrom([]int{0, 1, 2, 7, 17, 40}).Draw(t, "size") }
		batches := rapid.SampledFrom([][]int{{}, {1}, {3}, {2, 1}, {2, 3}})
		m, n, k, dtype := size(), size(), size(), drawDType(t)
		x, _ := drawTensor(t, slices.Concat(batches.Draw(t, "left"), []int{m, k}), dtype)
		y, _ := drawTensor(t, slices.Concat(batches.Draw(t, "right"), []int{k, n}), dtype)
		want := x.Unsqueeze(-1).Mul(y.Unsqueeze(-3)).Sum(-2)
		model{want.Shape(), want.Float64s()}.match(t, "MatMul", x.MatMul(y), 0)
	})
}

// The program is linear in w, so a difference of two runs is its exact gradient.
func TestGradientsFollowWritesThroughAnyViews(t *testing.T) {
	check(t, func(t *rapid.T) {
		seed, checkpointed := rapid.Uint64().Draw(t, "program"), rapid.Bool().Draw(t, "checkpointed")
		program := func(w *tensor.Tensor) *tensor.Tensor {
			random := rand.New(rand.NewPCG(seed, 0))
			squares := tensors{w.Clone(), tensor.Of(tensor.Float64).Ones(3, 3)}
			squares = append(squares, squares[0].T(), squares[1].Reshape(9).Reshape(3, 3))
			writable := len(squares)
			pick := func(n int) *tensor.Tensor { return squares[random.IntN(n)] }
			for range 6 {
				switch target, source := pick(writable), pick(len(squares)); random.IntN(7) {
				case 0:
					target.At(random.IntN(3)).Assign(source.T().At(random.IntN(3)))
				case 1:
					target.SliceStep(1, 0, 3, 2).AddInPlace(source.Slice(1, 1, 3))
				case 2:
					target.At(random.IntN(3), random.IntN(3)).Assign(5)
				case 3:
					target.SubInPlace(source)
				case 4:
					target.Slice(0, 1, 3).MulInPlace(tensor.From([]float64{2, -1, 3}))
				case 5:
					target.Detach().At(random.IntN(3)).AddInPlace(4)
				default:
					squares = append(squares, source.At(random.IntN(3)).Expand(3, 3))
				}
			}
			total := tensor.Of(tensor.Float64).Zeros()
			for i, square := range squares {
				total = total.Add(square.Mul(tensor.Arange(9).Add(i).Reshape(3, 3)).Sum())
			}
			return total
		}
		w := tensor.Of(tensor.Float64).Arange(9).Reshape(3, 3)
		want, base := model{shape: w.Shape()}, program(w).Item()
		for i := range 9 {
			slope := program(w.Add(tensor.Eye(9).At(i).Reshape(3, 3))).Item() - base
			want.values = append(want.values, 2*base*slope)
		}
		loss := func() *tensor.Tensor { return program(w).Square() }
		want.match(t, "the gradient", gradOf(w, func() *tensor.Tensor {
			if checkpointed {
				return tensor.Checkpoint(loss)
			}
			return loss()
		}), 0)
	})
}

func TestResultsDoNotDependOnTheThreadCount(t *testing.T) {
	compute := func(threads int) (all []float64) {
		isatest.OnThreads(threads, func() {
			tensor.Seed(5)
			x, index := tensor.Randn(300, 500), tensor.RandInt(0, 7, 300, 500)
			batch, wide := x.Reshape(15, 100, 100), x.Slice(0, 0, 70).As(tensor.Float64)
			top, _ := x.TopK(0, 9)
			q, r := wide.T().QR()
			u, s, vt := wide.SVD()
			for _, y := range (tensors{
				x, index, tensor.Rand(100_000), tensor.RandPerm(100_000), x.Abs().Multinomial(3),
				x.Sum(), x.Sum(0), x.T().Var(1), x.Softmax(0), x.Tanh(), x.MatMul(x.T()), batch.MatMul(batch),
				x.CumSum(0), x.Norm(), x.PNorm(3, 0), x.ScatterAdd(0, index, x), x.Scatter(1, index, x), index.ArgSort(1), top,
				q, r, u, s, vt, x.Reshape(-1, 10, 10).Slice(0, 0, 200).Det(), wide.Slice(1, 0, 70).Solve(wide),
			}) {
				all = append(all, y.Float64s()...)
			}
		})
		return all
	}
	if !slices.Equal(compute(1), compute(5)) {
		t.Error("one thread and five differ")
	}
}

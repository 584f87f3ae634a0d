package norm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

const epsilon = 0.05

// A model is either normalisation: element i shares its statistics with those of
// the same set, and has the weight and bias of its feature.
type model[T vec.Float] struct {
	sets, features      int
	set, feature        func(i int) int
	x, dy, weight, bias []T

	mean, variance        []float64 // given, or else found by solve
	y, dx, dWeight, dBias []float64
}

func newModel[T vec.Float](r *rand.Rand, n, sets, features int, set, feature func(int) int) *model[T] {
	m := &model[T]{sets: sets, features: features, set: set, feature: feature, x: isatest.Uniform[T](r, n), dy: isatest.Uniform[T](r, n)}
	if r.IntN(4) > 0 {
		m.weight = isatest.Uniform[T](r, features)
	}
	if r.IntN(4) > 0 {
		m.bias = isatest.Uniform[T](r, features)
	}
	return m
}

// means returns the mean of f over each set.
func (m *model[T]) means(f func(i int) float64) []float64 {
	means := make([]float64, m.sets)
	for i := range m.x {
		means[m.set(i)] += f(i) / float64(len(m.x)/m.sets)
	}
	return means
}

func (m *model[T]) solve() {
	own := m.mean == nil
	centred := func(i int) float64 { return float64(m.x[i]) - m.mean[m.set(i)] }
	if own {
		m.mean = m.means(func(i int) float64 { return float64(m.x[i]) })
		m.variance = m.means(func(i int) float64 { return centred(i) * centred(i) })
	}
	deviation := func(i int) float64 { return math.Sqrt(m.variance[m.set(i)] + epsilon) }
	grad := func(i int) float64 { return float64(m.dy[i]) * valueOr(m.weight, m.feature(i), 1) }
	meanGrad, meanProduct := m.means(grad), m.means(func(i int) float64 { return grad(i) * centred(i) / deviation(i) })
	m.dWeight, m.dBias = make([]float64, m.features), make([]float64, m.features)
	for i := range m.x {
		f, normal, g := m.feature(i), centred(i)/deviation(i), grad(i)
		if own {
			g -= meanGrad[m.set(i)] + normal*meanProduct[m.set(i)]
		}
		m.y, m.dx = append(m.y, normal*valueOr(m.weight, f, 1)+valueOr(m.bias, f, 0)), append(m.dx, g/deviation(i))
		m.dWeight[f] += float64(m.dy[i]) * normal
		m.dBias[f] += float64(m.dy[i])
	}
}

// check runs both passes: on one thread, and then in place and on several.
func (m *model[T]) check(t isatest.Failer, forward func(y, x []T), backward func(dx, dWeight, dBias, dy []T)) {
	m.solve()
	y, dx := isatest.NaNs[T](len(m.x)), isatest.NaNs[T](len(m.x))
	dWeight, dBias := isatest.NaNs[T](m.features), isatest.NaNs[T](m.features)
	isatest.OnThreads(1, func() {
		forward(y, m.x)
		backward(dx, dWeight, dBias, m.dy)
	})
	isatest.Near(t, "y", y, m.y, 256)
	isatest.Near(t, "dx", dx, m.dx, 256)
	isatest.Near(t, "dWeight", dWeight, m.dWeight, float64(16+len(m.x)/m.features))
	isatest.Near(t, "dBias", dBias, m.dBias, float64(16+len(m.x)/m.features))

	y2, dx2, dWeight2, dBias2 := slices.Clone(m.x), slices.Clone(m.dy), isatest.NaNs[T](m.features), isatest.NaNs[T](m.features)
	isatest.OnThreads(3, func() {
		forward(y2, y2)
		backward(dx2, dWeight2, dBias2, dx2)
	})
	isatest.Identical(t, "the second results", slices.Concat(y2, dx2, dWeight2, dBias2), slices.Concat(y, dx, dWeight, dBias))
}

func checkBatch[T vec.Float](t isatest.Cleaner, r *rand.Rand, s attr.BatchNorm) {
	channel := func(i int) int { return i / s.Plane % s.Channels }
	m := newModel[T](r, s.Channels*s.Count(), s.Channels, s.Channels, channel, channel)
	m.x, m.dy = isatest.Fence(t, m.x), isatest.Fence(t, m.dy)
	mean, variance := isatest.NaNs[T](s.Channels), isatest.NaNs[T](s.Channels)
	if !s.Training {
		for c := range mean {
			mean[c], variance[c] = T(r.Float64()), T(r.Float64())
			m.mean, m.variance = append(m.mean, float64(mean[c])), append(m.variance, float64(variance[c]))
		}
	}
	m.check(t, func(y, x []T) { BatchForward(nil, s, y, x, mean, variance, m.weight, m.bias) },
		func(dx, dWeight, dBias, dy []T) {
			BatchGrad(nil, s, dx, dWeight, dBias, dy, m.x, mean, variance, m.weight)
		})
	isatest.Near(t, "the statistics", slices.Concat(mean, variance), slices.Concat(m.mean, m.variance), 256)
}

func checkLayer[T vec.Float](t isatest.Failer, r *rand.Rand, s attr.LayerNorm) {
	m := newModel[T](r, s.Rows*s.Width, s.Rows, s.Width, func(i int) int { return i / s.Width }, func(i int) int { return i % s.Width })
	m.check(t, func(y, x []T) { LayerForward(nil, s, y, x, m.weight, m.bias) }, func(dx, dWeight, dBias, dy []T) {
		LayerGrad(nil, s, dx, dWeight, dBias, dy, m.x, m.weight, isatest.NaNs[T](LayerGradWorkspace(s)))
	})
}

func anyShape[T vec.Float](t *rapid.T) {
	r := isatest.Source(t)
	draw := func(name string, most int) int { return rapid.IntRange(1, most).Draw(t, name) }
	checkBatch[T](t, r, attr.BatchNorm{Size: draw("batch", 5), Channels: draw("channels", 70), Plane: draw("plane", 30), Epsilon: epsilon, Training: r.IntN(2) == 0})
	checkLayer[T](t, r, attr.LayerNorm{Rows: draw("rows", 5), Width: draw("width", 70), Epsilon: epsilon})
}

func TestAgainstTheDefinition(t *testing.T) { isatest.Check(t, anyShape[float32], anyShape[float64]) }

func TestSeveralTasksAndPieces(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(1, 1))
		checkBatch[float32](t, r, attr.BatchNorm{Size: 1, Channels: 2, Plane: taskElements + 9, Epsilon: epsilon, Training: true})
		checkBatch[float32](t, r, attr.BatchNorm{Size: 300, Channels: 130, Plane: 1, Epsilon: epsilon, Training: true})
		checkLayer[float32](t, r, attr.LayerNorm{Rows: 50, Width: 2*piece + 5, Epsilon: epsilon})
	})
}

func TestALargeMeanCostsNoAccuracy(t *testing.T) {
	x := slices.Repeat([]float32{1e6 - 1, 1e6 + 1}, 50)
	y, want := make([]float32, len(x)), slices.Repeat([]float64{-1, 1}, 50)
	LayerForward(nil, attr.LayerNorm{Rows: 1, Width: len(x)}, y, x, nil, nil)
	isatest.Near(t, "the layer", y, want, 0)
	BatchForward(nil, attr.BatchNorm{Size: 5, Channels: 1, Plane: 20, Training: true}, y, x, make([]float32, 1), make([]float32, 1), nil, nil)
	isatest.Near(t, "the batch", y, want, 0)
}

// scaleFree normalises the same values at a huge scale, beside ordinary ones and in place.
func scaleFree[T vec.Float](t *testing.T) {
	scales := []float64{0x1p70, 0x1p100, 0x1p127}
	if isa.Wide[T]() {
		scales = append(scales, 0x1p400, 0x1p600, 0x1p1000)
	}
	r := rand.New(rand.NewPCG(1, 1))
	for _, width := range []int{5, 37, piece + 3} {
		plain, dy, weight := isatest.Uniform[T](r, 2*width), isatest.Uniform[T](r, 2*width), isatest.Uniform[T](r, width)
		results := func(scale float64) []T {
			x := slices.Clone(plain)
			vec.MulScalar(x[width:], x[width:], T(scale))
			layer, batch, mean, variance := attr.LayerNorm{Rows: 2, Width: width, Epsilon: 0}, attr.BatchNorm{Size: 1, Channels: 2, Plane: width, Epsilon: 0, Training: true}, make([]T, 2), make([]T, 2)
			spare, dBias, work := make([]T, 2*width), make([]T, width), make([]T, LayerGradWorkspace(layer))
			y, dx, dWeight := slices.Concat(x, x), slices.Concat(dy, dy), make([]T, width+2)
			for _, grad := range [][]T{dx[width : 2*width], dx[3*width:]} {
				vec.MulScalar(grad, grad, T(min(scale, 0x1p20))) // or the gradient would be subnormal
			}
			LayerForward(nil, layer, y[:2*width], y[:2*width], weight, weight)
			LayerGrad(nil, layer, spare, dWeight[:width], dBias, dy, x, weight, work)
			LayerGrad(nil, layer, dx[:2*width], spare[:width], dBias, dx[:2*width], x, weight, work)
			BatchForward(nil, batch, y[2*width:], y[2*width:], mean, variance, weight[:2], weight[:2])
			BatchGrad(nil, batch, spare, dWeight[width:], dBias[:2], dy, x, mean, variance, weight[:2])
			BatchGrad(nil, batch, dx[2*width:], spare[:2], dBias[:2], dx[2*width:], x, mean, variance, weight[:2])
			for _, grad := range [][]T{dx[width : 2*width], dx[3*width:]} {
				vec.MulScalar(grad, grad, T(scale/min(scale, 0x1p20)))
			}
			return slices.Concat(y, dx, dWeight)
		}
		want := make([]float64, 9*width+2)
		vec.Convert(want, results(1))
		for _, scale := range scales {
			isatest.Near(t, fmt.Sprint("a width of ", width, " times ", scale), results(scale), want, 256)
		}
	}
}

func TestResultsDoNotDependOnScale(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		scaleFree[float32](t)
		scaleFree[float64](t)
	})
}

func TestAnInfiniteRunningVarianceIsRefused(t *testing.T) {
	x, s := []float32{1, 2}, attr.BatchNorm{Size: 1, Channels: 2, Plane: 1}
	got := fmt.Sprint(isatest.PanicOf(func() { BatchForward(nil, s, x, x, []float32{0, 0}, []float32{1, float32(math.Inf(1))}, nil, nil) }))
	if !strings.Contains(got, "channel 1 is infinite") || !slices.Equal(x, []float32{1, 2}) {
		t.Errorf("got %q and %v", got, x)
	}
}

func infinities[T vec.Float](t *testing.T) {
	for _, plane := range []int{1, 3, 20} {
		s, inf, nan := attr.BatchNorm{Size: 2, Channels: 3, Plane: plane, Training: true}, T(math.Inf(1)), T(math.NaN())
		x, mean, variance := make([]T, 6*plane), make([]T, 3), make([]T, 3)
		x[0], x[len(x)-1] = inf, -inf
		BatchForward(nil, s, x, x, mean, variance, nil, nil)
		isatest.Identical(t, "the statistics", slices.Concat(mean, variance), []T{inf, 0, -inf, nan, 0, nan})
	}
}

func TestAnInfinityStaysInItsChannel(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		infinities[float32](t)
		infinities[float64](t)
	})
}

func TestAnEmptyBatchHasZeroGradients(t *testing.T) {
	dWeight, dBias := isatest.NaNs[float32](2), isatest.NaNs[float32](2)
	LayerGrad(nil, attr.LayerNorm{Width: 2}, nil, dWeight, dBias, nil, nil, nil, nil)
	isatest.Identical(t, "the layer's", slices.Concat(dWeight, dBias), make([]float32, 4))

	s, mean, variance := attr.BatchNorm{Channels: 2, Plane: 3, Epsilon: epsilon, Training: true}, make([]float32, 2), make([]float32, 2)
	BatchForward(nil, s, nil, nil, mean, variance, nil, nil)
	BatchGrad(nil, s, nil, dWeight, dBias, nil, nil, mean, variance, nil)
	isatest.Identical(t, "the batch's", slices.Concat(dWeight, dBias), make([]float32, 4))

	running := []float32{1, 2, 3, 4}
	UpdateRunning(s, 0.1, running[:2], running[2:], mean, variance)
	isatest.Identical(t, "the running statistics", running, []float32{1, 2, 3, 4})
}

func TestRunningVarianceIsUnbiased(t *testing.T) {
	running := []float64{10, 1}
	UpdateRunning(attr.BatchNorm{Size: 2, Channels: 1, Plane: 2}, 0.25, running[:1], running[1:], []float64{2}, []float64{6})
	isatest.Near(t, "the running statistics", running, []float64{8, 2.75}, 1)
}

func BenchmarkBatch(b *testing.B) {
	for _, s := range []attr.BatchNorm{
		{Size: 8, Channels: 64, Plane: 112 * 112, Epsilon: epsilon, Training: true},
		{Size: 8, Channels: 128, Plane: 28 * 28, Epsilon: epsilon, Training: true},
		{Size: 8, Channels: 512, Plane: 49, Epsilon: epsilon, Training: true},
		{Size: 64, Channels: 512, Plane: 4, Epsilon: epsilon, Training: true},
		{Size: 128, Channels: 256, Plane: 1, Epsilon: epsilon, Training: true},
	} {
		r := rand.New(rand.NewPCG(1, 1))
		x, dy := isatest.Uniform[float32](r, s.Channels*s.Count()), isatest.Uniform[float32](r, s.Channels*s.Count())
		out, mean, variance := make([]float32, len(x)), make([]float32, s.Channels), make([]float32, s.Channels)
		dWeight, dBias := make([]float32, s.Channels), make([]float32, s.Channels)
		run := func(pass string, call func()) {
			b.Run(fmt.Sprintf("%dx%dx%d-%s", s.Size, s.Channels, s.Plane, pass), func(b *testing.B) { isatest.Best(b, len(x), call) })
		}
		run("forward", func() { BatchForward(nil, s, out, x, mean, variance, nil, nil) })
		run("backward", func() { BatchGrad(nil, s, out, dWeight, dBias, dy, x, mean, variance, nil) })
	}
}

package tensor_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
)

type thunk = func() *tensor.Tensor

// derivative returns the function that gives the sum of f's derivatives of an order.
func derivative(x *tensor.Tensor, order int, f thunk) thunk {
	if order == 0 {
		return f
	}
	return func() *tensor.Tensor { return gradOf(x, derivative(x, order-1, f)).Sum() }
}

func TestDerivativesOfAnyOrder(t *testing.T) {
	x := doubles.Full(0.5)
	for order := range 7 {
		got := derivative(x, order, func() *tensor.Tensor { return x.Mul(2).Sin() })()
		wantNear(t, "a derivative of the sine", got, doubles.Full(math.Pow(2, float64(order))*math.Sin(1+float64(order)*math.Pi/2)))
	}
	for order, want := range []float64{0.125, 0.75, 3, 6, 0, 0} {
		wantValues(t, derivative(x, order, func() *tensor.Tensor { return x.Pow(3) })(), want)
	}
}

func TestLevelsAreNotConfused(t *testing.T) {
	x := tensor.Full(3)
	// d/dx x · d/dy (x + y) is 1, wherever y is taken.
	wantValues(t, gradOf(x, func() *tensor.Tensor {
		y := x.Clone()
		return x.Mul(gradOf(y, func() *tensor.Tensor { return x.Add(y) }))
	}), 1)
	// What the outer level computed is a constant to the inner one, but not to itself.
	wantValues(t, gradOf(x, func() *tensor.Tensor {
		square := x.Square()
		return gradOf(x, func() *tensor.Tensor { return square.Mul(x) })
	}), 6)
	// The inner loss, and whatever else its function keeps, go on being followed.
	wantValues(t, gradOf(x, func() *tensor.Tensor {
		var kept *tensor.Tensor
		loss, _ := tensor.Grad(tensors{x}, func() *tensor.Tensor { kept = x.Mul(5); return x.Square() })
		return loss.Add(kept)
	}), 11)
	wantValues(t, gradOf(x, func() *tensor.Tensor { return gradOf(x, x.Square).Detach().Mul(x) }), 6)

	// Parameters that share elements keep their own gradients in the inner backward pass.
	w := tensor.From([]float32{2, 3})
	a, b := w.Reshape(2), w.Reshape(2)
	_, grads := tensor.Grad(tensors{a, b}, func() *tensor.Tensor {
		return gradOf(x, func() *tensor.Tensor { return x.Mul(a).Add(x.Mul(b).Mul(10)).Sum() })
	})
	wantValues(t, grads[0], 1, 1)
	wantValues(t, grads[1], 10, 10)
}

// wantDifferences holds the second and third derivatives of f to finite differences,
// with and without a Checkpoint at each level.
func wantDifferences(t *testing.T, x *tensor.Tensor, f thunk) {
	t.Helper()
	saved := func(f thunk) thunk { return func() *tensor.Tensor { return tensor.Checkpoint(f) } }
	weights := tensor.Like(x).Linspace(1, 2, x.Size()).Reshape(x.Shape()...)
	along := func(f thunk) thunk { return func() *tensor.Tensor { return gradOf(x, f).Mul(weights).Sum() } }
	first := along(f)
	for order, pair := range [][2]thunk{
		{first, along(first)}, {first, along(along(saved(f)))}, {first, along(saved(first))}, {first, along(saved(along(saved(f))))},
		{along(first), along(along(first))}, {along(first), along(along(saved(along(saved(f)))))},
	} {
		at := func(step float64) float64 {
			before := x.Clone()
			defer x.Assign(before)
			x.AddInPlace(weights.Mul(step))
			return pair[0]().Item()
		}
		if got, want := pair[1]().Item(), (at(1e-6)-at(-1e-6))/2e-6; !(math.Abs(got-want) < 1e-6*max(1, math.Abs(want))) || want == 0 {
			t.Errorf("way %d gives %v, want %v", order, got, want)
		}
	}
}

func TestNestedGradFollowsEverything(t *testing.T) {
	tensor.Seed(3)
	x := doubles.Rand(64, 2)
	net := nn.Sequential{nn.NewLinear(2, 3), nn.Tanh{}, nn.NewBatchNorm(3), nn.NewLinear(3, 1)}
	nn.As(net, tensor.Float64)
	nn.SetTraining(net, true)
	hybrid, parallel := symbol.Hybridize(net), nn.DataParallel(net, storage.CPU(0), storage.CPU(1))
	traced := errs.Must(symbol.NewModel(symbol.Trace(net[:2], 64, 2), symbol.Weights(net[:2])))
	for name, f := range map[string]thunk{
		"views": func() *tensor.Tensor {
			return x.At(1).Exp().Mul(x.T().Slice(1, 2, 3)).Expand(3, 2, 2).Sin().Mul(x.Slice(0, 0, 2).Diagonal(0))
		},
		"a few picks": func() *tensor.Tensor {
			y := x.Exp()
			return y.IndexSelect(0, tensor.From([]int{3, 3})).Mul(y.IndexSelect(0, tensor.From([]int{5, 3}))).Sin()
		},
		"writes": func() *tensor.Tensor {
			y := x.Mul(2)
			y.At(0).MulInPlace(x.At(1).Sin())
			y.T().At(1).Assign(x.T().At(0).Exp())
			y.MulInPlace(y)
			return y.Sin()
		},
		"a write to the inner gradient": func() *tensor.Tensor {
			g := gradOf(x, func() *tensor.Tensor { return x.Exp().Sum() })
			g.At(0).MulInPlace(x.At(1))
			return g
		},
		"To": func() *tensor.Tensor { return x.Sin().To(storage.CPU(1)).Exp().To(storage.CPU(0)).Mul(x) },
		"goroutines": func() *tensor.Tensor {
			var parts [2]*tensor.Tensor
			var group sync.WaitGroup
			group.Go(func() { parts[0] = x.Sin() })
			group.Go(func() { parts[1] = gradOf(x, func() *tensor.Tensor { return x.Tanh().Sum() }) })
			group.Wait()
			return parts[0].Mul(parts[1])
		},
		"Hybridize":    func() *tensor.Tensor { return hybrid.Forward(x).Sin() },
		"DataParallel": func() *tensor.Tensor { return parallel.Forward(x).Sin() },
		"a graph":      func() *tensor.Tensor { return traced.Forward(x).Sin() },
	} {
		t.Run(name, func(t *testing.T) { wantDifferences(t, x, func() *tensor.Tensor { return f().Sum() }) })
	}
}

func TestHessiansOfRandomPrograms(t *testing.T) {
	check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "program")
		w := doubles.Linspace(-0.8, 0.9, 9).Reshape(3, 3)
		program := func() *tensor.Tensor {
			random := rand.New(rand.NewPCG(seed, 0))
			perhapsSaved := func(f thunk) *tensor.Tensor {
				if random.IntN(2) == 0 {
					return f()
				}
				return tensor.Checkpoint(f)
			}
			squares := tensors{w.Clone(), doubles.Ones(3, 3)}
			squares = append(squares, squares[0].T())
			for range 6 {
				target, source := squares[random.IntN(3)], squares[random.IntN(len(squares))].Clone()
				switch i := random.IntN(3); random.IntN(6) {
				case 0:
					target.At(i).Assign(source.T().At(2 - i).Sin())
				case 1:
					target.SliceStep(1, 0, 3, 2).MulInPlace(source.Slice(1, 1, 3))
				case 2:
					target.AddInPlace(perhapsSaved(func() *tensor.Tensor { return source.At(i).Tanh().Expand(3, 3).Mul(source.Cos().T()) }))
				case 3:
					squares = append(squares, perhapsSaved(func() *tensor.Tensor {
						y := source.Mul(w)
						y.T().At(i).MulInPlace(source.At(i))
						return y.Sin()
					}))
				case 4:
					squares = append(squares, source.IndexSelect(1, tensor.From([]int{i, 0, i})).Mul(w.T()))
				default:
					squares = append(squares, perhapsSaved(func() *tensor.Tensor {
						return gradOf(source, func() *tensor.Tensor {
							return perhapsSaved(func() *tensor.Tensor { return source.At(i).Mul(w).Sin().Mul(source.T()) }).Sum()
						})
					}))
				}
			}
			return tensor.Stack(0, squares...).Sin().Sum()
		}
		_, blocks := tensor.Hessian(tensors{w}, program)
		direction := doubles.Linspace(1, -2, 9)
		at := func(step float64) *tensor.Tensor {
			w.AddInPlace(direction.Reshape(3, 3).Mul(step))
			return gradOf(w, program).Reshape(9)
		}
		got, want := direction.MatMul(blocks[0][0].Reshape(9, 9)), at(1e-7).Sub(at(-2e-7)).Div(2e-7)
		if !got.AllClose(want, 1e-5, 1e-5) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestNestedCheckpointHeedsDetach(t *testing.T) {
	x := doubles.Full(0.5)
	for name, f := range map[string]thunk{
		"a value": func() *tensor.Tensor { return x.Exp().Detach().Mul(x).Sin() },
		"a write": func() *tensor.Tensor {
			y := x.Square()
			y.Detach().MulInPlace(3)
			return y.Sin()
		},
	} {
		for order := 2; order <= 3; order++ {
			wantNear(t, name, derivative(x, order, func() *tensor.Tensor { return tensor.Checkpoint(f) })(), derivative(x, order, f)())
		}
	}
	// What is recomputed is the value from before a later write.
	late := func(wrap func(thunk) *tensor.Tensor, copied thunk) thunk {
		return func() *tensor.Tensor {
			var y *tensor.Tensor
			z := wrap(func() *tensor.Tensor { y = x.Square(); return y.Sin() })
			if copied != nil {
				y = copied()
			}
			y.Reshape(1).MulInPlace(x)
			return z.Add(y)
		}
	}
	directly := func(f thunk) *tensor.Tensor { return f() }
	wantNear(t, "a later write", derivative(x, 2, late(tensor.Checkpoint, nil))(), derivative(x, 2, late(directly, x.Square))())
}

func TestGradInsideAHybridizedModule(t *testing.T) {
	force := symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		y := x.Mul(2)
		return gradOf(y, func() *tensor.Tensor { return y.Pow(3).Sum() }).Add(1)
	}))
	x := tensor.From([]float32{1, 2})
	for range 2 {
		wantValues(t, force.Forward(x), 13, 49)
		wantValues(t, gradOf(x, func() *tensor.Tensor { return force.Forward(x).Sum() }), 24, 48)
	}
}

func TestNestedGradUnderAutocast(t *testing.T) {
	tensor.Seed(1)
	net, x := nn.Sequential{nn.NewLinear(4, 8), nn.NewLayerNorm(8), nn.Tanh{}, nn.NewLinear(8, 1)}, tensor.Rand(5, 4)
	penalty := func() *tensor.Tensor {
		_, slopes := tensor.VJP(tensors{x}, 1, func() *tensor.Tensor { return net.Forward(x) })
		return slopes[0].Square().Sum()
	}
	w := nn.Params(net)[0]
	want, got := gradOf(w, penalty), w
	tensor.Autocast(tensor.BFloat16, func() { got = gradOf(w, penalty) })
	if gap := got.Sub(want).Norm().Item() / want.Norm().Item(); !(gap > 1e-4 && gap < 0.05) {
		t.Errorf("the gradient differs from Float32's by %v of its size", gap)
	}
}

func TestNestedGradKeepsNothing(t *testing.T) {
	device, on := freshDevice(t)
	x := on.Ones(1000)
	for i, wrap := range []func(thunk) *tensor.Tensor{tensor.Checkpoint, func(f thunk) *tensor.Tensor { return f() }} {
		var made tensors
		var during int64
		loss, grads := tensor.Grad(tensors{x}, func() *tensor.Tensor {
			loss, grads := tensor.Grad(tensors{x}, func() *tensor.Tensor {
				made = append(made, wrap(func() *tensor.Tensor { return sumOf(chain(x, 5, (*tensor.Tensor).Tanh)) }))
				during = device.Stats().Live
				return made[0]
			})
			made = append(made, loss, sumOf(grads[0]))
			return made[2]
		})
		if want := []int64{4000 + 4, 6*4000 + 4}[i]; during != want { // the levels share what they save
			t.Errorf("%d bytes are live after the forward pass, want %d", during, want)
		}
		for _, m := range append(made, loss) {
			m.Free()
		}
		wantLive(t, device, 2*4000)
		grads[0].Free()
	}

	// Memory runs out at one point after another.
	third := derivative(x, 3, func() *tensor.Tensor {
		return tensor.Checkpoint(func() *tensor.Tensor { return nn.NormalizeLayer(x.Tanh(), nil, nil).Sin().Sum() })
	})
	for pages := int64(2); ; pages += 1 + pages/4 {
		device.EmptyCache()
		device.SetLimit(pages << 12)
		before := recomputed(device)
		err := tensor.Try(func() { third() })
		storage.Collect()
		fits := err == nil && recomputed(device) == before
		if wantLive(t, device, 4000); fits && pages < 20 || !fits && pages > 1000 {
			t.Fatalf("with %d pages the error is %v", pages, err)
		} else if fits {
			break
		}
	}
	runtime.KeepAlive(x)
}

func TestMisuseOfNestedGrad(t *testing.T) {
	w, x := tensor.Ones(2), tensor.Ones(2)
	inside := func(f thunk) func() {
		return func() { gradOf(w, func() *tensor.Tensor { return gradOf(x, f).Sum() }) }
	}
	for _, p := range (tensors{w, x}) {
		wantError(t, tensor.ErrGrad, "Assign: cannot change a parameter", inside(func() *tensor.Tensor { p.Assign(2); return x.Dot(w) }))
	}
	wantError(t, tensor.ErrGrad, "Grad: the function used none of the parameters", inside(func() *tensor.Tensor { return w.Sum() }))

	singular := doubles.Ones(3, 3)
	wantError(t, tensor.ErrValue, "the gradient of Det", func() { derivative(singular, 3, singular.Det)() })

	eye := doubles.Eye(2)
	wantError(t, tensor.ErrGrad, "the gradient of Eigh", func() { derivative(eye, 2, func() *tensor.Tensor { return eye.Eigvalsh().Square().Sum() })() })

	// A gradient penalty reaches the weights only through the inner backward pass.
	critic := nn.Sequential{nn.NewDropout(0.5), nn.NewLinear(2, 1)}
	_, grads := tensor.Grad(nn.Params(critic), func() *tensor.Tensor {
		return gradOf(x, func() *tensor.Tensor { return critic.Forward(x).Sum() }).Norm()
	})
	wantError(t, tensor.ErrGrad, "Step: the gradients came through dropout", func() { optim.NewSGD(nn.Params(critic), 1).Step(grads) })
}

func TestJacobianAndHessian(t *testing.T) {
	device, on := freshDevice(t)
	a, b, unused := on.From([][]float32{{1, 2}, {3, 4}}), on.From([]float32{5, 6}), on.Ones(3)
	calls := 0
	y, jacobians := tensor.Jacobian(tensors{a, b, unused, b}, func() *tensor.Tensor {
		calls++
		return tensor.Checkpoint(func() *tensor.Tensor { return a.Square().MatMul(b) })
	})
	storage.Collect()
	wantLive(t, device, 4*(4+2+3+2+8+4+6+4))
	wantValues(t, y, 29, 141)
	wantValues(t, jacobians[0], 10, 24, 0, 0, 0, 0, 30, 48)
	wantValues(t, jacobians[1], 1, 4, 9, 16)
	wantValues(t, jacobians[2], 0, 0, 0, 0, 0, 0)
	wantValues(t, jacobians[3], 1, 4, 9, 16)
	if shape := jacobians[0].Shape(); calls != 1 || !slices.Equal(shape, []int{2, 2, 2}) {
		t.Errorf("%d calls gave shape %v", calls, shape)
	}
	runtime.KeepAlive(tensors{a, b, unused})

	// A result that is a view with repeats, of a tensor that was written to.
	_, jacobians = tensor.Jacobian(tensors{b}, func() *tensor.Tensor {
		y := b.Square()
		y.At(0).MulInPlace(b.At(1))
		return y.Unsqueeze(1).Expand(2, 2)
	})
	wantValues(t, jacobians[0], 60, 25, 60, 25, 0, 12, 0, 12)
	wantValues(t, gradOf(b, func() *tensor.Tensor {
		_, j := tensor.Jacobian(tensors{b}, func() *tensor.Tensor { return b.Pow(3) })
		return j[0].Trace()
	}), 30, 36)

	c := tensor.Of(tensor.Float64).Full(2) // of another dtype, on another device
	f := func() *tensor.Tensor { return b.Square().Sum().Mul(c.Square().To(device)) }
	loss, blocks := tensor.Hessian(tensors{b, c}, f)
	wantValues(t, loss, 244)
	wantValues(t, blocks[0][0], 8, 0, 0, 8)
	wantValues(t, blocks[0][1], 40, 48)
	wantValues(t, blocks[1][0], 40, 48)
	wantValues(t, blocks[1][1], 122)
	loss, product := tensor.HVP(tensors{b, c}, tensors{on.From([]float32{1, -1}), tensor.Full(2)}, f)
	wantValues(t, loss, 244)
	wantValues(t, product[0], 88, 88)
	wantValues(t, product[1], 236)
	_, blocks = tensor.Hessian(tensors{b}, func() *tensor.Tensor { return b.Sum() })
	wantValues(t, blocks[0][0], 0, 0, 0, 0)

	frozen := nn.NewLinear(1, 1)
	nn.Freeze(frozen)
	some, cube := tensors{frozen.Bias, b}, func() *tensor.Tensor { return b.Pow(3).Sum() }
	_, blocks = tensor.Hessian(some, cube)
	_, product = tensor.HVP(some, tensors{nil, b}, cube)
	wantValues(t, blocks[1][1], 30, 0, 0, 36)
	if wantValues(t, product[1], 150, 216); blocks[0] != nil || blocks[1][0] != nil || product[0] != nil {
		t.Error("a frozen parameter has derivatives")
	}

	wantError(t, tensor.ErrShape, "Hessian: the function returned shape [2]", func() { tensor.Hessian(tensors{b}, b.Exp) })
	wantError(t, tensor.ErrDType, "Jacobian: the function returned bool", func() { tensor.Jacobian(tensors{b}, b.IsNaN) })
	wantError(t, tensor.ErrShape, "HVP: the vector has 0 tensors", func() { tensor.HVP(tensors{b}, nil, f) })
	wantError(t, tensor.ErrShape, "HVP: the vector's tensor 0 has shape [2 2]", func() { tensor.HVP(tensors{b}, tensors{a}, f) })
}

func TestVJP(t *testing.T) {
	x, v := tensor.From([][]float32{{1, 2}, {3, 4}}), tensor.From([]float64{1, 10})
	y, grads := tensor.VJP(tensors{x}, v, x.Square)
	wantValues(t, y, 1, 4, 9, 16)
	wantValues(t, grads[0], 2, 40, 6, 80)
	_, grads = tensor.VJP(tensors{x}, 0.5, x.Square)
	wantValues(t, grads[0], 1, 2, 3, 4)

	seed := tensor.Ones(2, 2)
	_, grads = tensor.VJP(tensors{x}, seed, func() *tensor.Tensor { return x.Mul(3) })
	grads[0].AddInPlace(1)
	wantValues(t, seed, 1, 1, 1, 1)
	wantValues(t, gradOf(v, func() *tensor.Tensor { _, g := tensor.VJP(tensors{x}, v, x.Square); return g[0].Sum() }), 8, 12)

	wantError(t, tensor.ErrShape, "VJP: v has shape [3]", func() { tensor.VJP(tensors{x}, tensor.Ones(3), x.Square) })
	wantError(t, tensor.ErrDevice, "VJP: v is on cpu:1", func() { tensor.VJP(tensors{x}, v.To(storage.CPU(1)), x.Square) })
	wantError(t, tensor.ErrFreed, "VJP: v: the tensor is nil", func() { tensor.VJP(tensors{x}, (*tensor.Tensor)(nil), x.Square) })
}

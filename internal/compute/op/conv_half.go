package op

import (
	"iter"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/window"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A convolution of halves runs the float32 kernels on widened tiles, of a size that does
// not grow with the weight, the batch or the first axis of the images. No sum is rounded
// before it is whole: a tile has every term of the input's gradient or of the result,
// and the weight's gradient is added up over tiles in float32.

// tilePieces is about the most that a tile has of the images, in multiples of PieceLen.
// It has a quarter as much of the weight.
const tilePieces = 4

// tileChannels fill the widest vectors of the kernels.
const tileChannels = 64

// A convTiling cuts a convolution into tiles.
type convTiling struct {
	ConvGrad
	kind   pool.Kind
	biased bool
	step   convTile // only its lengths
}

// A stretch is some of the positions along an axis.
type stretch struct{ first, length int }

// A convTile has channels and rows of the input if that is what is computed, and
// otherwise of the result. Rows lie along the first axis that the images have.
type convTile struct{ groups, channels, images, rows stretch }

// convTilingOf returns nil unless o is a convolution, or the gradient of a factor of one.
func convTilingOf(o Op, kind pool.Kind, in []array.Spec) *convTiling {
	if len(in) < 2 {
		return nil
	}
	conv, ok := convolutionOf(o, in[0].Shape, in[1].Shape)
	if !ok {
		return nil
	}
	tiles := &convTiling{ConvGrad: conv, kind: kind, biased: len(in) > 2}
	tiles.chooseStep()
	return tiles
}

// rowAxis returns the first that the images have.
func (o *ConvGrad) rowAxis() *window.Axis {
	switch {
	case o.Depth != point:
		return &o.Depth
	case o.Conv.H != point:
		return &o.Conv.H
	}
	return &o.Conv.W
}

// shapes returns those of the operands: [image group channel row rest] for the input and
// the result, and [group out in tap] for the weight.
func (o *ConvGrad) shapes() [3][]int {
	c, d, a := &o.Conv, &o.Depth, o.rowAxis()
	return [3][]int{
		convInput:  {c.Batch, c.Groups, c.In / c.Groups, a.Size, d.Size * c.InPlane() / a.Size},
		convWeight: {c.Groups, c.Out / c.Groups, c.In / c.Groups, d.Kernel * c.Taps()},
		convResult: {c.Batch, c.Groups, c.Out / c.Groups, a.Out(), d.Out() * c.OutPlane() / a.Out()},
	}
}

// cutOperand is the one whose channels and rows a tile names.
func (t *convTiling) cutOperand() convOperand {
	if t.Of == convInput {
		return convInput
	}
	return convResult
}

func (t *convTiling) whole() convTile {
	shape := t.shapes()[t.cutOperand()]
	return convTile{stretch{0, shape[1]}, stretch{0, shape[2]}, stretch{0, shape[0]}, stretch{0, shape[3]}}
}

func (t *convTiling) chooseStep() {
	s, limit := t.whole(), tilePieces*PieceLen[t.kind]
	if each := array.Product(t.shapes()[convWeight][1:]); each <= limit/4 {
		s.groups.length = tiling.EvenStep(s.groups.length, limit/4/each)
	} else {
		most := max(1, limit/4/(each/s.channels.length)/tileChannels) * tileChannels
		s.groups.length, s.channels.length = 1, min(s.channels.length, most)
	}
	batch := s.images.length
	s.images.length = 1
	one, _ := t.part(s)
	shapes := one.shapes()
	if each := array.Product(shapes[convInput]) + array.Product(shapes[convResult]); each <= limit {
		s.images.length = tiling.EvenStep(max(1, batch), limit/each)
	} else {
		// Neighbouring tiles both read what one window spans, which must not be most of them.
		least := 4 * t.rowAxis().Reach(1)
		s.rows.length = tiling.EvenStep(s.rows.length, max(least, limit/max(1, each/s.rows.length)))
	}
	t.step = s
}

// stretches cuts an axis. With ends, it gives only the first and the last.
func stretches(whole, step stretch, ends bool) iter.Seq[stretch] {
	return func(yield func(stretch) bool) {
		for first := 0; first < whole.length && yield(stretch{first, min(step.length, whole.length-first)}); {
			if first += step.length; ends {
				first = max(first, (whole.length-1)/step.length*step.length)
			}
		}
	}
}

// ofWeight gives each tile of the weight, and ofImages each tile that has one of those.
// With shapesOnly, they leave out some that differ only in their place.
func (t *convTiling) ofWeight(shapesOnly bool) iter.Seq[convTile] {
	return func(yield func(convTile) bool) {
		tile := t.whole()
		tile.images, tile.rows = t.step.images, t.step.rows
		for tile.groups = range stretches(t.whole().groups, t.step.groups, shapesOnly) {
			for tile.channels = range stretches(t.whole().channels, t.step.channels, shapesOnly) {
				if !yield(tile) {
					return
				}
			}
		}
	}
}

func (t *convTiling) ofImages(tile convTile, shapesOnly bool) iter.Seq[convTile] {
	return func(yield func(convTile) bool) {
		for tile.images = range stretches(t.whole().images, t.step.images, shapesOnly) {
			for tile.rows = range stretches(t.whole().rows, t.step.rows, false) {
				if !yield(tile) {
					return
				}
			}
		}
	}
}

// part returns the convolution of a tile, and where its operands start in the whole ones.
// If the rows are cut, its input has the padding as rows of its own. It has no images if no
// window reaches the tile.
func (t *convTiling) part(tile convTile) (part ConvGrad, starts [3][]int) {
	part = t.ConvGrad
	c, a := &part.Conv, part.rowAxis()
	in, out := stretch{0, c.In / c.Groups}, tile.channels
	if t.Of == convInput {
		in, out = tile.channels, stretch{0, c.Out / c.Groups}
	}
	c.Batch, c.Groups, c.In, c.Out = tile.images.length, tile.groups.length, tile.groups.length*in.length, tile.groups.length*out.length
	top, windows := 0, tile.rows
	if tile.rows != t.whole().rows {
		if t.Of == convInput {
			first := (max(0, tile.rows.first+a.Padding-a.Reach(1)+1) + a.Stride - 1) / a.Stride
			windows = stretch{first, min(a.Out(), (tile.rows.first+tile.rows.length-1+a.Padding)/a.Stride+1) - first}
		}
		if windows.length < 1 {
			c.Batch, windows.length = 0, 1
		}
		top = windows.first*a.Stride - a.Padding
		a.Size, a.Padding, a.Extra = a.Reach(windows.length), 0, 0
	}
	return part, [3][]int{
		convInput:  {tile.images.first, tile.groups.first, in.first, top, 0},
		convWeight: {tile.groups.first, out.first, in.first, 0},
		convResult: {tile.images.first, tile.groups.first, out.first, windows.first, 0},
	}
}

// tileShapes is part.shapes, by the whole's row axis: a part with one row may seem to lack that.
func (t *convTiling) tileShapes(part ConvGrad) [3][]int {
	shapes, whole := part.shapes(), t.shapes()
	for _, i := range [...]convOperand{convInput, convResult} {
		shapes[i][3], shapes[i][4] = shapes[i][3]*shapes[i][4]/whole[i][4], whole[i][4]
	}
	return shapes
}

// The places in the workspace, after one for each operand.
const (
	forBias = iota + 3
	forSum  // of the weight's gradient
	tilePlaces
)

func singles(shape ...int) array.Spec { return array.Spec{DType: array.Float32, Shape: shape} }

// room returns the elements in each place, and the bytes that the kernel needs after them.
func (t *convTiling) room() (lengths [tilePlaces]int, kernel int64) {
	for ofWeight := range t.ofWeight(true) {
		for tile := range t.ofImages(ofWeight, true) {
			part, _ := t.part(tile)
			if part.Conv.Batch == 0 {
				continue
			}
			shapes, given := part.shapes(), t.Of.others()
			for i, shape := range shapes {
				lengths[i] = max(lengths[i], array.Product(shape))
			}
			in := []array.Spec{singles(shapes[given[0]]...), singles(shapes[given[1]]...)}
			kernel = max(kernel, WorkspaceOf(part, t.kind, in, []array.Spec{singles(shapes[t.Of]...)}))
		}
	}
	if t.biased {
		lengths[forBias] = t.step.groups.length * t.step.channels.length
	}
	if all := t.whole(); t.Of == convWeight && (t.step.images != all.images || t.step.rows != all.rows) {
		lengths[forSum] = lengths[convWeight]
	}
	return lengths, kernel
}

func (t *convTiling) workspace() int64 {
	lengths, bytes := t.room()
	for _, n := range lengths {
		bytes += carvedBytes(singles(n))
	}
	return bytes
}

// laidOut returns a dense view of a shape, from where v starts.
func laidOut(v array.View, shape ...int) array.View {
	v.Shape, v.Strides = shape, array.DenseStrides(shape)
	return v
}

// box returns the part of v with a shape that starts at a position.
func box(v array.View, start, shape []int) array.View {
	for axis, first := range start {
		v.Offset += first * v.Strides[axis]
	}
	v.Shape = shape
	return v
}

// commonRows returns the rows that two views share, where b's first is a's row top.
func commonRows(a, b array.View, top int) (ofA, ofB array.View) {
	const axis = 3
	first, shape := max(0, top), slices.Clone(a.Shape)
	shape[axis] = max(0, min(a.Shape[axis], top+b.Shape[axis])-first)
	return box(a, []int{axis: first}, shape), box(b, []int{axis: first - top}, shape)
}

// copyRows sets dst to src, whose first row is dst's row top, and to zero where that has none.
func (r *Run) copyRows(dst, src array.View, top int) {
	to, from := commonRows(dst, src, top)
	if to.Len() < dst.Len() {
		r.fill(dst, array.IntScalar(0))
	}
	if to.Len() > 0 {
		r.Copy(to, from)
	}
}

func (t *convTiling) launch(r Run) {
	if t.Conv.Batch == 0 {
		r.fill(r.Out[0], array.IntScalar(0))
		return
	}
	whole, bias := byOperand(t.Of, r.In[0], r.In[1], r.Out[0]), optional(r.In, 2)
	for i, shape := range t.shapes() {
		whole[i] = laidOut(whole[i], shape...)
	}
	var own [tilePlaces]array.View
	lengths, _ := t.room()
	for i, n := range lengths {
		own[i] = r.carve(singles(n))
	}
	for ofWeight := range t.ofWeight(false) {
		part, starts := t.part(ofWeight)
		shape, groups, channels := part.shapes()[convWeight], ofWeight.groups, ofWeight.channels
		weight := box(whole[convWeight], starts[convWeight], shape)
		own[convWeight], own[forSum] = laidOut(own[convWeight], shape...), laidOut(own[forSum], shape...)
		if t.biased {
			own[forBias] = laidOut(own[forBias], groups.length, channels.length, 1, 1)
			all := laidOut(bias, t.Conv.Groups, bias.Len()/t.Conv.Groups, 1, 1)
			r.Copy(own[forBias], box(all, []int{groups.first, channels.first}, own[forBias].Shape))
		}
		sum, adds := own[convWeight], lengths[forSum] > 0
		if t.Of != convWeight {
			r.Copy(own[convWeight], weight)
		} else if adds {
			sum = own[forSum]
			r.fill(sum, array.IntScalar(0))
		}
		for tile := range t.ofImages(ofWeight, false) {
			r.Ctx.Check()
			if t.compute(r, tile, whole, own); adds {
				r.addTo(sum, own[convWeight])
			}
		}
		if t.Of == convWeight {
			r.Copy(weight, sum)
		}
	}
}

// compute runs the kernel on one tile, whose weight and bias are in their places.
func (t *convTiling) compute(r Run, tile convTile, whole [3]array.View, own [tilePlaces]array.View) {
	part, starts := t.part(tile)
	shapes, given, top := t.tileShapes(part), t.Of.others(), starts[convInput][3]
	// The tile's images and channels of the input, with all of their rows.
	shape := slices.Clone(shapes[convInput])
	shape[0], shape[3] = tile.images.length, whole[convInput].Shape[3]
	input := box(whole[convInput], starts[convInput][:3], shape)
	result := box(whole[convResult], starts[convResult], shapes[convResult])
	for _, i := range [...]convOperand{convInput, convResult} {
		own[i] = laidOut(own[i], shapes[i]...)
	}
	if part.Conv.Batch > 0 {
		if t.Of != convInput {
			r.copyRows(own[convInput], input, -top)
		}
		if t.Of != convResult {
			r.Copy(own[convResult], result)
		}
		r.In, r.Out = []array.View{own[given[0]], own[given[1]]}, own[t.Of:t.Of+1]
		if t.biased && t.Of == convResult {
			r.In = append(r.In, laidOut(own[forBias], own[forBias].Len()))
		}
		r.Launch(part)
	}
	switch t.Of {
	case convResult:
		r.Copy(result, own[convResult])
	case convInput:
		shape = slices.Clone(shape)
		shape[3] = tile.rows.length
		t.storeInput(&r, box(input, []int{3: tile.rows.first}, shape), own[convInput], own[forBias], top-tile.rows.first)
	}
}

// storeInput sets dst to src, whose first row is dst's row top, and adds the bias of a transposed convolution.
func (t *convTiling) storeInput(r *Run, dst, src, bias array.View, top int) {
	var to, from array.View
	if src.Len() > 0 {
		to, from = commonRows(dst, src, top)
	}
	if reached := src.Len() > 0 && to.Len() == dst.Len(); !reached && t.biased {
		r.Copy(dst, bias)
	} else if !reached {
		r.fill(dst, array.IntScalar(0))
	}
	if src.Len() > 0 && to.Len() > 0 {
		if t.biased {
			r.addTo(from, bias)
		}
		r.Copy(to, from)
	}
}

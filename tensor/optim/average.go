package optim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

// An Average is a running average of a model's weights, like PyTorch's AveragedModel. It has a
// copy of each parameter that is not frozen, in at least Float32, and of each buffer. It makes
// those at the first Update, and they follow the model to another device. It is safe from any goroutine.
type Average struct {
	mu       sync.Mutex
	header   averageHeader
	tensors  []nn.Named // the parameters, and then the buffers
	params   int
	frozen   []nn.Named
	adapted  int              // layers with a LoRA adapter
	averages []*tensor.Tensor // none before the first update
	swapped  bool
	undos    core.Undos // of the updates that a GPU may yet skip
}

const (
	average    = "Average"
	ema        = "EMA"
	averageKey = "gox.average"
)

type averageHeader struct {
	Version int     `json:"version"`
	Kind    string  `json:"kind"`
	Decay   float64 `json:"decay"`
	Buffers bool    `json:"buffers"`
	Updates int     `json:"updates"`
}

// NewAverage returns an average in which each update counts the same, as in stochastic
// weight averaging. Option: [AverageBuffers].
func NewAverage(model any, options ...Option) *Average { return newAverage(average, model, 0, options) }

// NewEMA returns an exponential moving average: each update after the first keeps decay
// of it, and takes the rest from the model. Option: [AverageBuffers].
func NewEMA(model any, decay float64, options ...Option) *Average {
	within("NewEMA", "decay", decay, 0, 1)
	return newAverage(ema, model, decay, options)
}

// AverageBuffers has an [Average] treat buffers of floats, such as batch norm's statistics,
// as it does parameters. Otherwise it keeps their values as of the last update.
func AverageBuffers() Option {
	return Option{"AverageBuffers", []string{average, ema}, func(s *settings) { s.averageBuffers = true }}
}

func newAverage(kind string, model any, decay float64, options []Option) *Average {
	s := settings{Kind: kind}
	s.apply(options)
	a := &Average{header: averageHeader{Version: version, Kind: kind, Decay: decay, Buffers: s.averageBuffers}, tensors: nn.NamedParams(model)}
	if a.params = len(a.tensors); a.params == 0 {
		fail("New"+kind, tensor.ErrValue, "the model has no parameters, or all are frozen")
	}
	for _, b := range nn.NamedBuffers(model) {
		if isFrozen(b.Tensor) {
			a.frozen = append(a.frozen, b)
		} else {
			a.tensors = append(a.tensors, b)
		}
	}
	a.adapted = a.countAdapted()
	return a
}

func (a *Average) countAdapted() int {
	return len(lists.Filter(slices.Concat(a.tensors, a.frozen), func(n nn.Named) bool { return (*core.Tensor)(n.Tensor).Has(core.Adapted) }))
}

func isFrozen(t *tensor.Tensor) bool { return (*core.Tensor)(t).Has(core.Frozen) }

// String gives the kind and the numbers of updates and tensors.
func (a *Average) String() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.undos.Known()
	return fmt.Sprintf("%s(updates %d, tensors %d)", a.header.Kind, a.header.Updates, len(a.tensors))
}

// live returns a handle, for writing too, on each of the model's tensors.
func (a *Average) live(op string, temps *scratch.List) []*tensor.Tensor {
	switch {
	case a.params == 0:
		fail(op, tensor.ErrValue, "make the average with NewAverage or NewEMA")
	case core.Tracing():
		fail(op, tensor.ErrValue, "an average keeps state from call to call, which a graph cannot do")
	case a.countAdapted() != a.adapted:
		fail(op, tensor.ErrValue, "LoRA adapters were added or merged since the average was made; make a new average")
	case a.swapped:
		fail(op, tensor.ErrValue, "the model holds the average until With returns")
	}
	return lists.Map(a.tensors, func(n nn.Named) *tensor.Tensor {
		(*core.Tensor)(n.Tensor).Describe(op, "the model's "+n.Name)
		return temps.Add((*tensor.Tensor)(core.Share(op, (*core.Tensor)(n.Tensor))))
	})
}

func isFloat(t *tensor.Tensor) bool { return array.DType(t.DType()).IsFloat() }

// follow returns the averages on the devices, and in the dtypes, that suit the model.
func (a *Average) follow(live []*tensor.Tensor, made *scratch.List) []*tensor.Tensor {
	averages := make([]*tensor.Tensor, len(live))
	for i, t := range live {
		dtype := t.DType()
		if isFloat(t) {
			dtype = wide(dtype)
		}
		if a.averages != nil && a.averages[i].Device() == t.Device() && a.averages[i].DType() == dtype {
			averages[i] = a.averages[i]
		} else if averages[i] = made.Add(tensor.On(t.Device()).Of(dtype).Zeros(t.Shape()...)); a.averages != nil {
			averages[i].Assign(a.averages[i])
		}
	}
	return averages
}

// Update takes in the model's present values. Call it after each step, or each epoch. If it
// panics, nothing has changed.
func (a *Average) Update() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if n, ok := lists.Find(a.frozen, func(n nn.Named) bool { return !isFrozen(n.Tensor) }); ok {
		fail("Update", tensor.ErrValue, "%s was frozen when the average was made, and is no longer; make a new average", n.Name)
	}
	var temps, made scratch.List
	defer temps.Free()
	defer made.Free()
	live := a.live("Update", &temps)
	batch := core.NewUpdater(cores(live))
	defer batch.End()
	a.undos.Resolve(batch)
	share := 1 / float64(a.header.Updates+1)
	if a.header.Kind == ema && a.header.Updates > 0 {
		share = 1 - a.header.Decay
	}
	core.Unrecorded(func() {
		averages := a.follow(live, &made)
		reserve(averages, live)
		core.Commit(func() {
			made.Keep()
			for i, t := range live {
				if share == 1 || !isFloat(t) || i >= a.params && !a.header.Buffers {
					batch.Assign("Update", (*core.Tensor)(averages[i]), (*core.Tensor)(t))
				} else {
					batch.Update(nil, scaledSum(share, -1), (*core.Tensor)(averages[i]), (*core.Tensor)(t))
				}
			}
			batch.Flush()
			a.undos.Add(batch, a.undo)
			freeExcept(a.averages, averages)
			a.averages = averages
			a.header.Updates++
		})
	})
}

// undo takes back the last update's count.
func (a *Average) undo() {
	if a.header.Updates--; a.header.Updates == 0 {
		freeExcept(a.averages, nil)
		a.averages = nil
	}
}

// Apply writes the average into the model, for good.
func (a *Average) Apply() { a.swapIn("Apply", nil) }

// With calls f while the model holds the average, to evaluate or save it. However f ends,
// the model then has its own values again. Meanwhile they take the memory of one more copy.
func (a *Average) With(f func()) {
	if f == nil {
		fail("With", tensor.ErrValue, "the function is nil")
	}
	var own scratch.List
	defer own.Free()
	a.swapIn("With", &own)
	defer func() {
		defer callctx.Bind(callctx.Current().Uninterruptible()).Restore()
		a.mu.Lock()
		defer a.mu.Unlock()
		a.swapped = false
		lost := ""
		for i, n := range a.tensors {
			if _, ok := (*core.Tensor)(n.Tensor).Info(); ok {
				n.Tensor.Assign(own[i])
			} else {
				lost = n.Name
			}
		}
		if lost != "" {
			fail("With", tensor.ErrFreed, "the function freed the model's %s, as nn.MergeLoRA does, so only the rest have their own values again; to keep the average, use Apply", lost)
		}
	}()
	f()
}

// swapIn first copies the model's values to own, unless that is nil.
func (a *Average) swapIn(op string, own *scratch.List) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var temps, made scratch.List
	defer temps.Free()
	defer made.Free()
	a.undos.Resolve(nil)
	live := a.live(op, &temps)
	if a.averages == nil {
		fail(op, tensor.ErrValue, "there is no average yet; call Update first")
	}
	for _, t := range live {
		writable(op, t).Free()
	}
	core.Unrecorded(func() {
		averages := a.follow(live, &made)
		for i := 0; own != nil && i < len(live); i++ {
			own.Add(live[i].Clone())
		}
		core.Commit(func() {
			for i, t := range live {
				t.Assign(averages[i])
			}
			a.swapped = own != nil
		})
	})
}

// Free releases the average now. The next update is then like the first.
func (a *Average) Free() {
	a.mu.Lock()
	defer a.mu.Unlock()
	freeExcept(a.averages, nil)
	a.averages, a.header.Updates, a.undos = nil, 0, core.Undos{}
}

// Save writes the average, under the model's names, with its settings and its count of updates,
// to a .safetensors file. If it fails, the old file is left whole.
func (a *Average) Save(path string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := tensor.Try(func() { a.undos.Resolve(nil) }); err != nil {
		return err
	}
	all := map[string]*tensor.Tensor{}
	for i, t := range a.averages {
		name := a.tensors[i].Name
		if all[name] != nil {
			return fmt.Errorf(`save %s: two of the model's tensors are named %q; rename one with a tag, nn:"name"`, path, name)
		}
		all[name] = t
	}
	return saveState(path, all, averageKey, a.header)
}

// Load restores what Save wrote, the settings included, for the same kind of average of a model
// with the same names and shapes. If it fails, nothing has changed.
func (a *Average) Load(path string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	metadata, err := tensorio.LoadMetadata(path)
	if err != nil {
		return err
	}
	if err := scratch.Try(func() error { return a.restore(path, metadata[averageKey]) }); err != nil {
		return fmt.Errorf("load an average from %s: %w", path, err)
	}
	return nil
}

func (a *Average) restore(path, text string) error {
	var h averageHeader
	switch err := json.Unmarshal([]byte(text), &h); {
	case a.params == 0:
		return errors.New("make the average with NewAverage or NewEMA")
	case text == "":
		return errors.New("the file was not written by an average's Save")
	case h.Version > version:
		return fmt.Errorf("the file has version %d, and this gox reads up to %d", h.Version, version)
	case err != nil || h.Version < 1 || h.Updates < 0 || h.Decay < 0 || h.Decay > 1:
		return errors.New("its header is damaged")
	case h.Kind != a.header.Kind:
		return fmt.Errorf("the file is for %s, not %s", cmp.Or(h.Kind, "no kind"), a.header.Kind)
	}
	all, err := tensorio.LoadAll(path, tensorio.On(a.tensors[0].Tensor.Device()))
	if err != nil {
		return err
	}
	loaded := scratch.List(slices.Collect(maps.Values(all)))
	defer loaded.Free()
	var averages []*tensor.Tensor
	for i := 0; h.Updates > 0 && i < len(a.tensors); i++ {
		t, err := takeState(all, a.tensors[i].Name, a.tensors[i].Tensor.Shape(), isFloat(a.tensors[i].Tensor))
		if err != nil {
			return err
		}
		averages = append(averages, t)
	}
	if len(all) > 0 {
		return fmt.Errorf("the file has extra tensors: %v", slices.Sorted(maps.Keys(all)))
	}
	loaded.Keep()
	freeExcept(a.averages, nil)
	a.header, a.averages, a.undos = h, averages, core.Undos{}
	return nil
}

// takeState removes a tensor from those of a file.
func takeState(all map[string]*tensor.Tensor, name string, shape []int, floats bool) (*tensor.Tensor, error) {
	t := all[name]
	if t == nil {
		return nil, fmt.Errorf("%s is missing", name)
	}
	if !slices.Equal(t.Shape(), shape) {
		return nil, fmt.Errorf("%s has shape %v, want %v", name, t.Shape(), shape)
	}
	if isFloat(t) != floats {
		return nil, fmt.Errorf("%s cannot be %v", name, t.DType())
	}
	delete(all, name)
	return t, nil
}

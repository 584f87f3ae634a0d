package nn

import (
	"reflect"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/captured"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// A Named is one of a model's tensors, and its path: "layer1.0.conv1.weight".
type Named struct {
	Name   string
	Tensor *tensor.Tensor
}

// An entry is one of a model's tensors, with every name that the walk found for it.
type entry struct {
	names   []string
	tensor  *tensor.Tensor
	trained bool // unless it is frozen
	adapter bool // it is part of a LoRA adapter
	packed  bool // it is a quantised weight
	running bool // it is a norm layer's buffer, which training changes whatever is frozen
	tied    bool // it is a view of another entry, and is trained through that
	kin     core.Kin
	whole   bool // it covers all of its kin

	captured bool // only a func leads to it
}

func entries(op string, model any, visits int) (all []*entry) {
	known := map[*tensor.Tensor]*entry{}
	hasMode := false
	walkModel(op, model, visits, func(p part) {
		if p.Value.Type() != tensorType {
			hasMode = hasMode || hasOwnMode(p.Value)
			return
		}
		t := p.Value.Interface().(*tensor.Tensor)
		if known[t] == nil {
			info, ok := (*core.Tensor)(t).Info()
			if !ok {
				fail(op, tensor.ErrFreed, `the model's tensor %q was freed; tag its field nn:"-" if it is no part of the model`, p.name)
			}
			known[t] = &entry{tensor: t, trained: !p.buffer && info.DType.IsFloat(), adapter: p.In == adapterType, captured: p.captured}
			known[t].packed = isQuantizedWeight(p, info)
			known[t].running = p.buffer && (p.In == reflect.TypeFor[BatchNorm]() || p.In == reflect.TypeFor[InstanceNorm]())
			all = append(all, known[t])
		}
		if known[t].captured == p.captured {
			known[t].names = append(known[t].names, p.name)
		}
	})
	markViews(op, all)
	nameWeights(all)
	if hasMode {
		awaitMode(all)
	}
	return all
}

// markViews finds the parameters, such as w.T(), that another one covers.
func markViews(op string, all []*entry) {
	owners := map[core.Kin]*entry{}
	for _, e := range all {
		if e.kin, e.whole = (*core.Tensor)(e.tensor).Kin(op); e.whole && e.trained && owners[e.kin] == nil {
			owners[e.kin] = e
		}
	}
	for _, e := range all {
		e.tied = e.trained && owners[e.kin] != nil && owners[e.kin] != e
	}
}

func named(op string, model any, trained bool) (list []Named) {
	for _, e := range entries(op, model, 1) {
		if (e.trained && !e.isFrozen()) == trained && !e.tied {
			list = append(list, Named{e.names[0], e.tensor})
			if e.captured && trained {
				captured.Note(e.tensor, e.names[0])
			}
		}
	}
	return list
}

// Params returns the tensors to train: the model's own handles, each once, but for
// those that are frozen; see [Freeze].
//
// It follows pointers, interfaces, struct fields, exported or not, slices, arrays,
// and maps in the order of their keys. A field's name is in snake_case, and an
// embedded field adds none. Tags adjust that:
//
//	`nn:"name"`     another name
//	`nn:",buffer"`  saved and moved, with all below it, but not trained
//	`nn:"-"`        no part of the model
//
// A tensor that is not of floats is a buffer. A view of another parameter, such as
// its transpose, is trained through that one.
//
// Last come the layers that only the model's funcs have captured; see [Func].
func Params(model any) []*tensor.Tensor {
	var params []*tensor.Tensor
	for _, p := range named("Params", model, true) {
		params = append(params, p.Tensor)
	}
	return params
}

// NamedParams is [Params] with names. A tied weight has the first of its names.
func NamedParams(model any) []Named { return named("NamedParams", model, true) }

// NamedBuffers returns the model's other tensors, such as running statistics and frozen weights.
func NamedBuffers(model any) []Named { return named("NamedBuffers", model, false) }

// To moves a model's parameters and buffers to a device. It keeps each handle, so
// an optimiser stays valid, and moves nothing if it fails.
func To(model any, device *storage.Device) {
	to := (*pool.Device)(device).Checked("To")
	convert("To", entries("To", model, 1), func(t core.Info) (*pool.Device, array.DType) { return to, t.DType })
}

// As converts a model's floats to another float dtype, as [To] moves them.
// Quantised weights become floats of that dtype too.
func As(model any, dtype tensor.DType) {
	if d := array.DType(dtype); !d.Valid() || !d.IsFloat() {
		fail("As", tensor.ErrDType, "got %v, want "+array.FloatNames, dtype)
	}
	all, adapters := entries("As", model, 1), map[uint64]bool{}
	var temps scratch.List
	defer temps.Free()
	expanded := map[*entry]*tensor.Tensor{}
	for _, e := range all {
		if adapters[infoOf("As", e.tensor).BufferID] = e.adapter; e.packed {
			wide := temps.Add(dequantized(e.tensor))
			expanded[e] = temps.Add(wide.As(dtype))
			wide.Free()
		}
	}
	convert("As", all, func(t core.Info) (*pool.Device, array.DType) {
		if adapters[t.BufferID] {
			t.DType = array.DType(fullPrecision(dtype))
		} else if t.DType.IsFloat() {
			t.DType = array.DType(dtype)
		}
		return t.Device, t.DType
	})
	for e, floats := range expanded {
		core.Replace("As", (*core.Tensor)(e.tensor), (*core.Tensor)(floats))
	}
}

func convert(op string, all []*entry, want func(core.Info) (*pool.Device, array.DType)) {
	tensors := lists.Map(all, func(e *entry) *core.Tensor { return (*core.Tensor)(e.tensor) })
	core.Convert(op, tensors, want)
}

package nn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/captured"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

// stateOf returns the model's tensors, and those by each of their names.
func stateOf(op string, model any) ([]*entry, map[string]*tensor.Tensor) {
	all, byName := entries(op, model, maxAliases), map[string]*tensor.Tensor{}
	for _, e := range all {
		for _, name := range e.names {
			if other := byName[name]; other != nil && other != e.tensor {
				fail(op, tensor.ErrValue, `two of the model's tensors are named %q; rename one with a tag, nn:"name"`, name)
			}
			byName[name] = e.tensor
		}
	}
	if len(all) == 0 {
		fail(op, tensor.ErrValue, "the model, a %T, has no tensors", model)
	}
	return all, byName
}

// Save writes a model's parameters and buffers to a .safetensors or .npz file, as
// a PyTorch state_dict has them: a tied weight is written under each of its names.
// If it fails, the old file is left whole.
func Save(model any, path string) error {
	return scratch.Try(func() error {
		_, state := stateOf("Save", model)
		return tensorio.SaveAll(path, state)
	})
}

// Load sets a model's parameters and buffers from a file of named tensors, such as
// a PyTorch state_dict saved as .safetensors. Each keeps its handle, device and dtype.
//
// The error lists every missing, extra and mis-shaped name, and then nothing has
// changed. A tied weight needs only one of its names, and num_batches_tracked may
// be absent from either side. If the file has none of the layers that funcs capture,
// they keep their values, and a warning names them. Option: [Skip].
func Load(model any, path string, options ...Option) error {
	return scratch.Try(func() error {
		s := settle("Load", "Skip", options)
		all, state := stateOf(s.op, model)
		file, err := tensorio.LoadAll(path, tensorio.On(all[0].tensor.Device()))
		if err != nil {
			return err
		}
		temps := scratch.List(slices.Collect(maps.Values(file)))
		defer temps.Free()
		lacking := s.lacking(all, state, file)
		all = slices.DeleteFunc(all, func(e *entry) bool { return e.captured && lacking != nil })
		sources, err := s.match(all, state, file)
		if err != nil {
			return fmt.Errorf("load %s: it does not match the model, which is unchanged:\n%w", path, err)
		}
		targets := make([]*tensor.Tensor, len(all))
		for i, e := range all {
			if sources[i] != nil {
				targets[i] = temps.Add((*tensor.Tensor)(core.Writable(s.op, (*core.Tensor)(e.tensor))))
			}
		}
		core.Commit(func() {
			for i, target := range targets {
				if target != nil {
					target.Assign(sources[i])
				}
			}
		})
		captured.Warn(path, "values", lacking)
		return nil
	})
}

// lacking names the tensors that only funcs lead to, if the file has none of them
// under any name.
func (s *settings) lacking(all []*entry, state, file map[string]*tensor.Tensor) (names []string) {
	if s.extra(state, file) != nil {
		return nil
	}
	for _, e := range all {
		if e.captured && slices.ContainsFunc(e.names, func(name string) bool { return file[name] != nil }) {
			return nil
		}
		if e.captured && !s.skips(e.names[0]) {
			names = append(names, e.names[0])
		}
	}
	return names
}

func (s *settings) skips(name string) bool {
	return slices.ContainsFunc(s.skip, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// isCounter reports whether a name is that of batch norm's count, which only some
// versions of PyTorch write, and nothing reads.
func isCounter(name string) bool {
	return name == "num_batches_tracked" || strings.HasSuffix(name, ".num_batches_tracked")
}

// match returns the file's tensor for each entry, or nil for one that is left alone.
func (s *settings) match(all []*entry, state, file map[string]*tensor.Tensor) ([]*tensor.Tensor, error) {
	var missing, misshaped, mistyped, untied []string
	sources, covered := make([]*tensor.Tensor, len(all)), map[core.Kin]bool{}
	for _, e := range all {
		if e.whole && slices.ContainsFunc(e.names, func(name string) bool { return file[name] != nil && !s.skips(name) }) {
			covered[e.kin] = true
		}
	}
	for i, e := range all {
		names := slices.DeleteFunc(slices.Clone(e.names), s.skips)
		present := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return file[name] == nil })
		if len(present) == 0 && len(names) > 0 && !isCounter(names[0]) && !covered[e.kin] {
			missing = append(missing, names[0])
		}
		for _, name := range present {
			got, want := infoOf(s.op, file[name]), infoOf(s.op, e.tensor)
			switch {
			case !slices.Equal(got.Shape, want.Shape):
				misshaped = append(misshaped, fmt.Sprintf("%s (%v in the file, %v in the model)", name, got.Shape, want.Shape))
			case !isCounter(name) && !convertible(got.DType, want.DType):
				mistyped = append(mistyped, fmt.Sprintf("%s (%v in the file, %v in the model)", name, got.DType, want.DType))
			case sources[i] == nil:
				sources[i] = file[name]
			case !identical(sources[i], file[name]):
				untied = append(untied, present[0]+" and "+name)
			}
		}
	}
	untied = append(untied, s.conflicts(all, sources)...)
	return sources, errors.Join(
		listed("missing from the file", missing), listed("extra in the file", s.extra(state, file)), listed("mis-shaped", misshaped),
		listed("of another dtype", mistyped), listed("tied in the model, but different in the file", untied))
}

func (s *settings) extra(state, file map[string]*tensor.Tensor) []string {
	return lists.Filter(slices.Sorted(maps.Keys(file)), func(name string) bool { return state[name] == nil && !s.skips(name) && !isCounter(name) })
}

// conflicts names the views of one buffer to which the file gives different elements.
func (s *settings) conflicts(all []*entry, sources []*tensor.Tensor) (names []string) {
	groups := map[core.Kin][]int{}
	for i, e := range all {
		if sources[i] != nil {
			groups[e.kin] = append(groups[e.kin], i)
		}
	}
	for i, e := range all {
		group := groups[e.kin]
		if len(group) < 2 || group[0] != i {
			continue
		}
		var own []string
		var views, values []*tensor.Tensor
		for _, k := range group {
			own, views, values = append(own, all[k].names[0]), append(views, all[k].tensor), append(values, sources[k])
		}
		if !s.canAllHold(views, values) {
			names = append(names, strings.Join(own, " and "))
		}
	}
	return names
}

// canAllHold tries the writes on a copy of the views' buffer.
func (s *settings) canAllHold(views, values []*tensor.Tensor) bool {
	copies := core.CloneTogether(s.op, inner(views))
	defer core.FreeAll(copies)
	for i, c := range copies {
		core.Assign(s.op, c, (*core.Tensor)(values[i]))
	}
	return slices.EqualFunc(copies, values, func(c *core.Tensor, value *tensor.Tensor) bool { return holds((*tensor.Tensor)(c), value) })
}

func holds(t, value *tensor.Tensor) bool {
	var temps scratch.List
	defer temps.Free()
	return identical(t, temps.Add(temps.Add(value.As(t.DType())).To(t.Device())))
}

// convertible allows floats to be rounded, and integers to be widened.
func convertible(from, to array.DType) bool {
	return from.IsFloat() == to.IsFloat() && (to.IsFloat() || to.Holds(from))
}

func listed(fault string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("  %s (%d): %s", fault, len(names), strings.Join(names, ", "))
}

// identical reports whether two tensors of one shape are equal, NaN counting as a value.
func identical(a, b *tensor.Tensor) bool {
	var temps scratch.List
	defer temps.Free()
	bothNaN := temps.Add(temps.Add(a.IsNaN()).And(temps.Add(b.IsNaN())))
	return temps.Add(temps.Add(temps.Add(a.Eq(b)).Or(bothNaN)).All()).Bool()
}

package optim

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/captured"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

// The state is a .safetensors file. Its metadata has a header, as JSON, under
// headerKey, and its tensors are named as "3.exp_avg" is. Every later version must
// still read this one.
const (
	headerKey = "gox.optim"
	version   = 1
)

type header struct {
	Version  int      `json:"version"`
	Settings settings `json:"settings"`
	Steps    []int    `json:"steps"` // for each parameter
}

func momentName(param int, moment string) string { return fmt.Sprint(param, ".", moment) }

// Save writes the optimiser's settings and state, but not the parameters, to a
// .safetensors file. If it fails, the old file is left whole. If the state is sharded,
// all ranks call it, and rank 0 writes the whole.
func (o *Optimizer) Save(path string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := tensor.Try(func() { o.undos.Resolve(nil) }); err != nil {
		return err
	}
	h, all := header{Version: version, Settings: o.settings}, map[string]*tensor.Tensor{}
	for _, s := range o.slots {
		h.Steps = append(h.Steps, s.steps)
	}
	if o.settings.group != nil {
		return o.saveShards(path, h)
	}
	for i, s := range o.slots {
		for k, moment := range s.moments {
			all[momentName(i, o.settings.momentNames()[k])] = moment
		}
	}
	return saveState(path, all, headerKey, h)
}

func saveState(path string, all map[string]*tensor.Tensor, key string, header any) error {
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	return tensorio.SaveAll(path, all, tensorio.Metadata(map[string]string{key: string(text)}))
}

// Load restores what Save wrote, the learning rate and other settings included. The
// optimiser must be of the same kind, with parameters of the same shapes in the same
// order. If the file lacks just those of the layers that a model's funcs capture, they
// start afresh, and a warning names them. If it fails, nothing has changed.
func (o *Optimizer) Load(path string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.slots) == 0 {
		return errors.New("load optimiser state: the optimiser has no parameters; make it with a function such as NewSGD")
	}
	metadata, err := tensorio.LoadMetadata(path)
	if err != nil {
		return err
	}
	err = scratch.Try(func() error {
		h, err := readHeader(metadata[headerKey], o.settings.Kind)
		if err != nil {
			return err
		}
		return o.restore(path, h)
	})
	if err != nil {
		return fmt.Errorf("load optimiser state from %s: %w", path, err)
	}
	return nil
}

func readHeader(text, kind string) (h header, err error) {
	if text == "" {
		return h, errors.New("the file was not written by an optimiser's Save; nn.Load reads weights")
	}
	err = json.Unmarshal([]byte(text), &h)
	switch {
	case h.Version > version:
		return h, fmt.Errorf("the file has version %d, and this gox reads up to %d", h.Version, version)
	case err != nil:
		return h, fmt.Errorf("its header is damaged: %w", err)
	case h.Version < 1 || slices.ContainsFunc(h.Steps, func(n int) bool { return n < 0 }):
		return h, errors.New("its header is damaged")
	case h.Settings.Kind != kind:
		return h, fmt.Errorf("the file is for %s, not %s", h.Settings.Kind, kind)
	}
	h.Settings.check("Load")
	return h, nil
}

// covered returns the slots that a file with that many is for, and the names of the rest.
func (o *Optimizer) covered(count int) (slots []*slot, lacking []string, err error) {
	for i := range o.slots {
		if name, ok := captured.Name(o.slots[i].param); ok && count != len(o.slots) {
			lacking = append(lacking, name)
		} else {
			slots = append(slots, &o.slots[i])
		}
	}
	if count != len(slots) {
		err = fmt.Errorf("the file is for %d parameters, not %d", count, len(o.slots))
	}
	return slots, lacking, err
}

func (o *Optimizer) restore(path string, h header) error {
	slots, lacking, err := o.covered(len(h.Steps))
	if err != nil {
		return err
	}
	var file formats.Checkpoint
	defer file.Close()
	if err := file.Open(path); err != nil {
		return err
	}
	all := map[string]*arrayio.Array{}
	for i := range file.Arrays {
		all[file.Arrays[i].Name] = &file.Arrays[i]
	}
	var loaded scratch.List
	defer loaded.Free()
	moments := make([][]*tensor.Tensor, len(slots))
	for i, s := range slots {
		if h.Steps[i] == 0 {
			continue
		}
		for _, moment := range h.Settings.momentNames() {
			name := momentName(i, moment)
			a := all[name]
			if a == nil {
				return fmt.Errorf("%s is missing", name)
			} else if a.Unreadable != nil {
				return arrayio.Named(name, a.Unreadable)
			}
			if !slices.Equal(a.Shape, s.param.Shape()) || !a.DType.IsFloat() || len(moments[i]) > 0 && tensor.DType(a.DType) != moments[i][0].DType() {
				return fmt.Errorf("%s is %v of shape %v, but parameter %d is %v of shape %v", name, a.DType, a.Shape, i, s.param.DType(), s.param.Shape())
			}
			t, err := a.Load(arrayio.Target{Op: "Load", Device: (*pool.Device)(o.slots[0].param.Device()), AsStored: true})
			if err != nil {
				return arrayio.Named(name, err)
			}
			moments[i] = append(moments[i], loaded.Add(o.keepShare(s, (*tensor.Tensor)(t))))
			delete(all, name)
		}
	}
	if len(all) > 0 {
		return fmt.Errorf("the file has extra tensors: %v", slices.Sorted(maps.Keys(all)))
	}
	loaded.Keep()
	h.Settings.group = o.settings.group
	o.settings = h.Settings
	o.reset()
	for i, s := range slots {
		s.set(h.Steps[i], moments[i])
	}
	captured.Warn(path, "state", lacking)
	return nil
}

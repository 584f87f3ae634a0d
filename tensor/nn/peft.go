package nn

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/content"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// The names that Hugging Face's PEFT uses.
const (
	configFile   = "adapter_config.json"
	adaptersFile = "adapter_model.safetensors"
	peftPrefix   = "base_model.model."
	downName     = "lora_A.weight"
	upName       = "lora_B.weight"
	baseName     = "base_layer" // between an adapted layer's name and its own tensors'
)

type peftConfig struct {
	Type         string             `json:"peft_type"`
	Rank         int                `json:"r"`
	Alpha        float64            `json:"lora_alpha"`
	Dropout      float64            `json:"lora_dropout"`
	Stabilized   bool               `json:"use_rslora"`
	Targets      any                `json:"target_modules"` // ends of names, or one expression for whole ones
	RankPattern  map[string]int     `json:"rank_pattern"`
	AlphaPattern map[string]float64 `json:"alpha_pattern"`
}

// unsupported are the settings that make an adapter compute something else.
var unsupported = []string{
	"use_dora", "use_qalora", "use_bdlora", "lora_bias", "alora_invocation_tokens", "layer_replication",
	"target_parameters", "trainable_token_indices", "arrow_config", "kasa_config", "monteclora_config",
}

func joinName(module, name string) string { return strings.TrimPrefix(module+"."+name, ".") }

// SaveLoRA writes a model's adapters to a folder, which it makes if need be, as Hugging Face's PEFT
// does: adapter_config.json and adapter_model.safetensors. Any other parameter that is not frozen,
// such as a new head, is saved with them, and so are the running statistics of norm layers.
// If it fails, the old files are left whole.
func SaveLoRA(model any, folder string) error {
	return scratch.Try(func() error {
		const name = "SaveLoRA"
		adapted := adaptedOf(name, model)
		all, state := stateOf(name, model)
		config, err := json.MarshalIndent(configOf(adapted, slices.Collect(maps.Keys(state))), "", "  ")
		if err != nil {
			return err
		}
		saved := map[string]*tensor.Tensor{}
		for _, e := range all {
			if !e.adapter && !e.running && (!e.trained || e.isFrozen() || e.tied) {
				continue
			}
			key, module := e.names[0], parentOf(e.names[0])
			if !e.adapter && state[joinName(module, downName)] != nil {
				key = joinName(module, baseName+"."+strings.TrimPrefix(key, module+"."))
			}
			saved[peftPrefix+key] = e.tensor
		}
		if err := atomicfile.MakeFolder(folder); err != nil {
			return err
		}
		encoder := content.Encoder(formats.ParseName(adaptersFile), saved, formats.Options{Metadata: map[string]string{"format": "pt"}})
		failed, err := atomicfile.WriteAll(
			atomicfile.File{Path: filepath.Join(folder, configFile), Write: atomicfile.Bytes(append(config, '\n'))},
			atomicfile.File{Path: filepath.Join(folder, adaptersFile), Write: encoder})
		if err != nil {
			return fmt.Errorf("save %s: %w", failed, err)
		}
		return nil
	})
}

func configOf(adapted []*placedLinear, tensorNames []string) peftConfig {
	first, targets := adapted[0], lists.Map(adapted, func(l *placedLinear) string { return l.names[0] })
	c := peftConfig{"LORA", first.rank(), first.alpha, first.dropRate(), first.stabilized, targets, map[string]int{}, map[string]float64{}}
	for _, l := range adapted {
		exactly := "^" + regexp.QuoteMeta(l.names[0])
		if l.rank() != c.Rank {
			c.RankPattern[exactly] = l.rank()
		}
		if l.alpha != c.Alpha {
			c.AlphaPattern[exactly] = l.alpha
		}
		if slices.ContainsFunc(tensorNames, func(name string) bool { return strings.Contains(name, "."+l.names[0]+".") }) {
			c.Targets = strings.Join(lists.Map(targets, regexp.QuoteMeta), "|") // a list would match that module too
		}
	}
	return c
}

// LoadLoRA reads what [SaveLoRA] or PEFT wrote to a folder. It adds the adapters that the model lacks,
// as [AddLoRA] does, and loads into those that it has. It loads and unfreezes any other parameters
// that were saved with them. It checks before it writes, as [Load] does.
// Option: [Rename], which sees names without PEFT's "base_model.model.".
func LoadLoRA(model any, folder string, options ...Option) error {
	return reading(folder, func(c *formats.Checkpoint) error {
		s := settle("LoadLoRA", "Rename", options)
		config, err := readConfig(filepath.Join(folder, configFile))
		if err != nil {
			return fmt.Errorf("%s: %w", configFile, err)
		}
		s.dropRate, s.stabilized = s.within("lora_dropout", config.Dropout, 0, 1), config.Stabilized
		s.renames = slices.Insert(s.renames, 0, func(name string) string {
			return strings.TrimPrefix(strings.Replace(name, "."+baseName+".", ".", 1), peftPrefix)
		})
		file, err := s.open(c, filepath.Join(folder, adaptersFile))
		if err != nil {
			return fmt.Errorf("%s: %w", adaptersFile, err)
		}
		return s.loadAdapters(model, folder, config, file)
	})
}

func (s *settings) loadAdapters(model any, folder string, config peftConfig, file map[string]*source) (err error) {
	all, state := stateOf(s.op, model)
	all = lists.Filter(all, func(e *entry) bool {
		return e.adapter || slices.ContainsFunc(e.names, func(name string) bool { return file[name] != nil })
	})
	var made scratch.List
	defer made.Free()
	linears, added, alphas := linearsOf(s.op, model), map[*Linear]*adapter{}, map[*adapter]float64{}
	for _, l := range linears {
		name, ok := lists.Find(l.names, func(name string) bool { return file[joinName(name, downName)] != nil })
		if !ok {
			continue
		}
		down, a := file[joinName(name, downName)], l.adapter
		if down.Rank() != 2 || down.Len() == 0 {
			return fmt.Errorf("%s has shape %v, want [rank in]", down.Name, down.Shape)
		}
		if a == nil {
			a = s.newAdapter(&made, l, down.Shape[0], 0)
			added[l.Linear], state[down.name], state[joinName(name, upName)] = a, a.down, a.up
			all = append(all, looseEntry(s.op, down.name, a.down), looseEntry(s.op, joinName(name, upName), a.up))
		}
		if alphas[a], err = config.alphaOf(strings.TrimSuffix(strings.TrimPrefix(down.Name, peftPrefix), "."+downName)); err != nil {
			return err
		}
	}
	if len(alphas) == 0 {
		return errors.Join(errors.New("it has no adapter for any Linear of the model"), listed("extra in the file", s.extra(state, file)))
	}
	attach(s.op, model, linears, added, func() bool {
		err = s.load(folder, all, state, file)
		return err == nil
	})
	if err != nil {
		return err
	}
	made.Keep()
	for a, alpha := range alphas {
		a.alpha, a.stabilized = alpha, s.stabilized
		a.setDropRate(s.dropRate)
	}
	others := lists.Set(lists.Map(lists.Filter(all, func(e *entry) bool { return !e.adapter }), func(e *entry) core.Kin { return e.kin }))
	for _, e := range entries(s.op, model, 1) {
		if others[e.kin] {
			(*core.Tensor)(e.tensor).SetFlag(core.Frozen, false)
		}
	}
	return nil
}

// looseEntry is for an adapter's tensor that is not yet in the model.
func looseEntry(op, name string, t *tensor.Tensor) *entry {
	kin, whole := (*core.Tensor)(t).Kin(op)
	return &entry{names: []string{name}, tensor: t, kin: kin, whole: whole, adapter: true}
}

func readConfig(path string) (peftConfig, error) {
	c := peftConfig{Alpha: 8} // PEFT's default
	f, err := input.Open(path)
	if err != nil {
		return c, err
	}
	defer f.Close()
	var fields map[string]any
	if err := cmp.Or(f.JSON(&fields), f.JSON(&c)); err != nil {
		return c, err
	}
	if c.Type != "LORA" {
		return c, fmt.Errorf(`its peft_type is %q, want "LORA"`, c.Type)
	}
	for _, name := range unsupported {
		if value := fmt.Sprint(fields[name]); !slices.Contains([]string{"<nil>", "false", "[]", "map[]"}, value) {
			return c, fmt.Errorf("%s is %s, which gox does not support", name, value)
		}
	}
	if how, ok := fields["init_lora_weights"].(string); ok && !slices.Contains([]string{"gaussian", "eva", "orthogonal"}, strings.ToLower(how)) {
		return c, fmt.Errorf("init_lora_weights is %q, so the adapters may be for changed base weights; convert them to plain LoRA with PEFT", how)
	}
	return c, nil
}

// alphaOf goes through the patterns in sorted order, which is how PEFT writes them.
func (c peftConfig) alphaOf(module string) (float64, error) {
	for _, key := range slices.Sorted(maps.Keys(c.AlphaPattern)) {
		if ok, err := regexp.MatchString(`^(.*\.)?(`+key+`)$`, module); err != nil {
			return 0, fmt.Errorf("%s: alpha_pattern: %w", configFile, err)
		} else if ok {
			return c.AlphaPattern[key], nil
		}
	}
	return c.Alpha, nil
}

package nlp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/quant"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/internal/formats/gguf"
	"github.com/gox-notebook/gox/internal/formats/tokenizer"
	"github.com/gox-notebook/gox/tensor/hub"
	"github.com/gox-notebook/gox/tensor/internal/pretrained"
)

// isGGUF reports whether a name is that of a GGUF file: by its ending or, as Ollama's have none, by its content.
func isGGUF(name string) bool {
	info, err := os.Stat(name)
	if named := strings.EqualFold(filepath.Ext(name), ".gguf"); err != nil || named || !info.Mode().IsRegular() {
		return named && (err != nil || !info.IsDir())
	}
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, len(gguf.Magic))
	_, err = f.ReadAt(head, 0)
	return err == nil && string(head) == gguf.Magic
}

// findGGUF fetches OWNER/MODEL/FILE, with its other parts, unless the name is that of a file or starts with that of a folder.
func findGGUF(name string) (string, error) {
	_, err := os.Stat(name)
	parts := strings.SplitN(name, "/", 3)
	if !errors.Is(err, fs.ErrNotExist) || len(parts) < 3 || filepath.IsAbs(name) || parts[0] == "" || parts[0] == "~" {
		return name, err
	}
	if _, statErr := os.Stat(parts[0]); statErr == nil {
		return name, err
	}
	dir, err := hub.Fetch(parts[0]+"/"+parts[1], hub.Files(gguf.Parts(parts[2])...))
	return filepath.Join(dir, parts[2]), err
}

// adviseGGUF adds to the error for a folder or a model of GGUF files, since it takes the name of one.
func adviseGGUF(name string, err error) error {
	entries, notFolder := os.ReadDir(name)
	files := lists.Filter(lists.Map(entries, os.DirEntry.Name), func(file string) bool { return strings.EqualFold(filepath.Ext(file), ".gguf") })
	model, _, tagged := strings.Cut(name, ":") // as llama.cpp names a quantisation
	switch {
	case len(files) > 0 && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; name one of its GGUF files: %s", err, arrayio.List(files))
	case notFolder != nil && strings.HasSuffix(strings.ToUpper(model), "-GGUF") && (tagged || errors.Is(err, fs.ErrNotExist)):
		return fmt.Errorf("%w; name one of its files, as in %s/FILE.gguf", err, model)
	}
	return err
}

// withGGUF calls use while the file is open.
func withGGUF(name string, use func(*gguf.File) error) error {
	path, err := findGGUF(name)
	if err != nil {
		return err
	}
	var files formats.Checkpoint
	defer files.Close()
	f, err := files.OpenGGUF(path)
	if err != nil {
		return err
	}
	return use(f)
}

func ggufTokenizer(f *gguf.File) (_ *Tokenizer, files func() (map[string][]byte, error), _ error) {
	spec, settings, err := f.Tokenizer()
	if err != nil {
		return nil, nil, err
	}
	core, err := tokenizer.New(spec)
	if err != nil {
		return nil, nil, err
	}
	return newTokenizer(core, settings), func() (map[string][]byte, error) { return gguf.TokenizerFiles(spec, settings) }, nil
}

func loadGGUF(name string, s *settings) (lm *LM, err error) {
	err = withGGUF(name, func(f *gguf.File) error {
		about, arrays, err := readGGUF(f, s)
		if err != nil {
			return err
		}
		if err := about.readGGUFText(f); err != nil {
			return err
		}
		lm = &LM{about: about}
		return pretrained.LoadArrays(arrays, s.device, about.renameGGUF, func(w *pretrained.Weights) { lm.lmNetwork = about.build(w) })
	})
	return lm, err
}

func measureGGUF(name string, tokens int, s *settings) (need Footprint, err error) {
	err = withGGUF(name, func(f *gguf.File) error {
		about, arrays, err := readGGUF(f, s)
		if err != nil {
			return err
		}
		if need, err = about.footprint(tokens); err != nil {
			return err
		}
		need.Weights, err = pretrained.MeasureArrays(arrays, about.renameGGUF, func(w *pretrained.Weights) { about.build(w) })
		return err
	})
	return need, err
}

// readGGUFText adds the tokenizer and the settings for generating.
func (about *lmFolder) readGGUFText(f *gguf.File) error {
	generation, refused := ggufGeneration(f)
	text, err := json.MarshalIndent(generation, "", "  ")
	if err != nil {
		return err
	}
	about.generation = newGenerationConfig(pretrained.NewConfig(pretrained.Header, generation), about.file)
	about.generation.refused = errors.Join(about.generation.refused, refused)
	var tokenizerFiles func() (map[string][]byte, error)
	about.tokenizer, tokenizerFiles, about.noTokenizer = ggufTokenizer(f)
	about.others = func() (files map[string][]byte, err error) {
		if about.rope.divisors != nil {
			return nil, fmt.Errorf("config.json has no way to give the model's %s, which are not those of Llama 3", ropeDivisors)
		}
		if files = map[string][]byte{}; tokenizerFiles != nil {
			if files, err = tokenizerFiles(); err != nil {
				return nil, err
			}
		}
		files[generationFile] = text
		return files, nil
	}
	return nil
}

// readGGUF returns the settings that the model's folder would have, and its weights in the order of rows that they would have there.
func readGGUF(f *gguf.File, s *settings) (*lmFolder, []arrayio.Array, error) {
	config, err := ggufConfig(f)
	if err = errors.Join(err, f.CheckTypes()); err != nil {
		return nil, nil, err
	}
	about := newLMFolder()
	read := func() error {
		about.file = pretrained.NewConfig(pretrained.Header, config)
		about.lmConfig = readLMConfig(about.file)
		about.outputsFirst, about.bits = true, s.bits
		return about.file.Err()
	}
	if err := read(); err != nil {
		return nil, nil, err
	}
	isLlama := f.Settings[architectureKey] == "llama"
	var arrays []arrayio.Array
	for _, t := range f.Tensors {
		if isLlama && t.Name == ropeDivisors {
			if about.rope.divisors, err = readDivisors(t.Array(), about.headWidth/2); err != nil {
				return nil, nil, err
			}
			continue
		}
		if isLlama && (strings.Contains(t.Name, ".attn_q.") || strings.Contains(t.Name, ".attn_k.")) {
			t = t.Unpaired(about.headWidth)
		}
		a := t.Array()
		if format := t.Type.Blocks(); format != nil && len(t.Shape) == 2 && a.Len() > 0 && t.Name != "position_embd.weight" {
			a = pretrained.Packed(t.Name, quant.Matrix{Format: format, Rows: t.Shape[0], Columns: t.Shape[1]}, t.Open)
		}
		arrays = append(arrays, a)
	}
	if scaling := about.rope.asLlama3(about.headWidth); scaling != nil {
		config["rope_scaling"] = scaling
		err = read()
	}
	return about, arrays, err
}

func readDivisors(a arrayio.Array, pairs int) ([]float32, error) {
	if !slices.Equal(a.Shape, []int{pairs}) || !a.DType.IsFloat() {
		return nil, fmt.Errorf("%s is %v of shape %v, want %d floats", a.Name, a.DType, a.Shape, pairs)
	}
	divisors := make([]float32, pairs)
	fill, err := a.Stream(array.Float32)
	if err == nil {
		err = fill(array.Reinterpret[byte](divisors))
	}
	if err == nil && slices.ContainsFunc(divisors, func(x float32) bool { return !(x > 1e-9 && x < 1e38) }) {
		err = errors.New("it has a value that is not a positive number")
	}
	return divisors, arrayio.Named(a.Name, err)
}

// ggufNames has transformers' name for each layer, in Llama's kin and in GPT-2.
var ggufNames = map[string][2]string{
	"token_embd":    {"model.embed_tokens", "transformer.wte"},
	"position_embd": {"", "transformer.wpe"},
	"output_norm":   {"model.norm", "transformer.ln_f"},
	"output":        {"lm_head", "lm_head"},

	"blk.attn_norm":   {"input_layernorm", "ln_1"},
	"blk.attn_qkv":    {"", "attn.c_attn"},
	"blk.attn_q":      {"self_attn.q_proj"},
	"blk.attn_k":      {"self_attn.k_proj"},
	"blk.attn_v":      {"self_attn.v_proj"},
	"blk.attn_q_norm": {"self_attn.q_norm"},
	"blk.attn_k_norm": {"self_attn.k_norm"},
	"blk.attn_output": {"self_attn.o_proj", "attn.c_proj"},
	"blk.ffn_norm":    {"post_attention_layernorm", "ln_2"},
	"blk.ffn_gate":    {"mlp.gate_proj"},
	"blk.ffn_up":      {"mlp.up_proj", "mlp.c_fc"},
	"blk.ffn_down":    {"mlp.down_proj", "mlp.c_proj"},
}

var ggufName = regexp.MustCompile(`^(?:(blk\.)(\d+\.))?(\w+)(\.weight|\.bias)$`)

// renameGGUF leaves a name that it does not know, for which the model then has no place.
func (c *lmConfig) renameGGUF(name string) string {
	m, family, blocks := ggufName.FindStringSubmatch(name), 0, "model.layers."
	if c.family == "gpt2" {
		family, blocks = 1, gpt2Blocks
	}
	switch {
	case m == nil || ggufNames[m[1]+m[3]][family] == "":
		return cmp.Or(name, "(no name)")
	case m[1] == "":
		return ggufNames[m[3]][family] + m[4]
	}
	return blocks + m[2] + ggufNames[m[1]+m[3]][family] + m[4]
}

package nlp

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/tokenizer"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/hub"
	"github.com/gox-notebook/gox/tensor/internal/pretrained"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// An LM is a language model that predicts each token from those before it. It is an
// nn.Module whose parameters have transformers' names. Many goroutines may generate from
// it at once, as long as none is changing it.
type LM struct {
	lmNetwork // embedded, so that it adds nothing to names

	about *lmFolder `nn:"-"`
}

// An lmNetwork is the layers of one family of models.
type lmNetwork interface {
	// hidden maps ids to the last layer's output, [batch length width].
	hidden(ids *tensor.Tensor, at *place) *tensor.Tensor
	// logits applies the last norm and the head.
	logits(hidden *tensor.Tensor) *tensor.Tensor
	// ends returns the table of tokens, and the head, which is nil if it is tied to that.
	ends() (*nn.Embedding, *nn.Linear)
}

// An lmFolder is what a model's files say, apart from its weights.
type lmFolder struct {
	lmConfig
	file        *pretrained.Config
	generation  generationConfig
	tokenizer   *Tokenizer
	noTokenizer error                             // why it is nil
	others      func() (map[string][]byte, error) // the files that Save writes beside the settings and the weights
	decoding    cuda.Routine                      // which owns the graphs of its steps on a GPU
}

func newLMFolder() *lmFolder { return &lmFolder{decoding: cuda.Routine{Name: "decoding"}} }

// passedOn are the files that Save writes as they were loaded.
var passedOn = []string{
	generationFile, tokenizer.File, tokenizer.ConfigFile, tokenizer.RolesFile, tokenizer.TemplateFile, tokenizer.AddedFile,
	"vocab.json", "merges.txt", "tokenizer.model",
}

// LoadLM reads a Llama, Mistral, Qwen2, Qwen3 or GPT-2 from a folder or a GGUF file, or else from
// the Hugging Face model of that name, as hub.Fetch finds it. A GGUF file in such a model is
// named "OWNER/MODEL/FILE.gguf". Weights keep the dtype that they are stored in. A setting
// that gox lacks is an error that names it. It takes On and Quantize.
func LoadLM(name string, options ...Option) (lm *LM, err error) {
	err = scratch.Try(func() error {
		lm, err = loadLM(name, settle("LoadLM", "On Quantize", options))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("load language model %s: %w", name, err)
	}
	return lm, nil
}

func loadLM(name string, s *settings) (*LM, error) {
	if isGGUF(name) {
		return loadGGUF(name, s)
	}
	// The settings come first, so that no weights are downloaded for a model that is refused.
	dir, about, err := findLM(name)
	if err == nil && dir != name {
		if dir, err = hub.Fetch(name); err == nil {
			about, err = readLMFolder(dir) // it may be another commit by now
		}
	}
	if err != nil {
		return nil, err
	}
	if about.generation, err = readGenerationConfig(dir); err != nil {
		return nil, err
	}
	others, err := pretrained.ReadFiles(dir, passedOn...)
	if err != nil {
		return nil, err
	}
	about.others = func() (map[string][]byte, error) { return others, nil }
	about.tokenizer, about.noTokenizer = LoadTokenizer(dir)
	about.bits = s.bits
	lm := &LM{about: about}
	return lm, pretrained.Load(dir, s.device, about.rename, func(w *pretrained.Weights) { lm.lmNetwork = about.build(w) })
}

// findLM fetches no more than config.json.
func findLM(name string) (string, *lmFolder, error) {
	dir, err := pretrained.Find(name, hub.Files(pretrained.ConfigFile))
	if err != nil {
		return "", nil, adviseGGUF(name, err)
	}
	about, err := readLMFolder(dir)
	return dir, about, adviseGGUF(name, err)
}

func readLMFolder(dir string) (*lmFolder, error) {
	file, err := pretrained.ReadConfig(filepath.Join(dir, pretrained.ConfigFile))
	if err != nil {
		return nil, err
	}
	about := newLMFolder()
	about.lmConfig, about.file = readLMConfig(file), file
	return about, file.Err()
}

// A Footprint is the memory that a language model takes, in bytes.
type Footprint struct {
	Weights int64
	Cache   int64 // the most that the keys and values of one sequence take
}

// MeasureLM returns what the model that LoadLM would load needs for a sequence of so many
// tokens, or for its longest if that is 0. It allocates no tensor, and fetches only config.json,
// or the whole of a GGUF file. It takes Quantize.
func MeasureLM(name string, tokens int, options ...Option) (f Footprint, err error) {
	defer func() {
		if err != nil {
			f, err = Footprint{}, fmt.Errorf("measure language model %s: %w", name, err)
		}
	}()
	var s *settings
	if err := tensor.Try(func() { s = settle("MeasureLM", "Quantize", options) }); err != nil {
		return f, err
	}
	if isGGUF(name) {
		return measureGGUF(name, tokens, s)
	}
	dir, about, err := findLM(name)
	if err == nil && dir != name && about.file.Has("quantization_config") { // only its weights tell their formats
		dir, err = hub.Fetch(name)
	}
	if err != nil {
		return f, err
	}
	about.bits = s.bits
	if f, err = about.footprint(tokens); err != nil {
		return f, err
	}
	weights, err := pretrained.Measure(dir, about.rename, func(w *pretrained.Weights) { about.build(w) })
	if errors.Is(err, formats.ErrNoCheckpoint) || errors.Is(err, fs.ErrNotExist) { // or some shards are yet to be fetched
		return f, nil
	}
	f.Weights = weights
	return f, err
}

// footprint goes by the settings alone.
func (about *lmFolder) footprint(tokens int) (f Footprint, err error) {
	if tokens < 0 || tokens > about.context {
		return f, fmt.Errorf("got %d tokens, and the model's context length is %d", tokens, about.context)
	} else if tokens == 0 {
		tokens = about.context
	}
	size := map[string]float64{"float32": 4, "bfloat16": 2, "float16": 2, "float64": 8}[about.dtype]
	weights, cache := size*about.parameters()-about.savedByQuantizing(size), max(size, 4)*about.cacheElements(tokens)
	if max(weights, cache) >= math.MaxInt64 {
		return f, errors.New("the settings describe a model of over 8 EiB")
	}
	return Footprint{int64(weights), int64(cache)}, nil
}

// mustExist panics, in op's name, for a model that LoadLM did not make.
func (m *LM) mustExist(op string) {
	if m == nil || m.about == nil {
		panic(errs.Errorf(op, errs.ErrValue, "the model is nil or empty; check the error that LoadLM returned"))
	}
}

// String gives the model's family and size.
func (m *LM) String() string {
	if m == nil || m.about == nil {
		return "LM()"
	}
	c := m.about
	return fmt.Sprintf("LM(%s, %d layers of width %d, %d tokens, context %d)", c.family, c.layers, c.width, c.vocabulary, c.context)
}

// ContextLength returns the most tokens that a sequence may have, its prompt included.
func (m *LM) ContextLength() int {
	m.mustExist("ContextLength")
	return m.about.context
}

// Tokenizer returns the model's own. It panics with the reason if that could not be loaded.
func (m *LM) Tokenizer() *Tokenizer { return m.tokenizerFor("Tokenizer") }

func (m *LM) tokenizerFor(op string) *Tokenizer {
	if m.mustExist(op); m.about.noTokenizer != nil {
		panic(errs.Errorf(op, errs.ErrValue, "the model has no tokenizer, so only Forward and Continue work: %v", m.about.noTokenizer))
	}
	return m.about.tokenizer
}

// Forward maps ids, [batch length], to Float32 logits for the token after each,
// [batch length vocabulary]. Pad shorter rows on the right, where no token sees it.
func (m *LM) Forward(ids *tensor.Tensor) *tensor.Tensor {
	const op = "LM"
	if m.mustExist(op); ids.Rank() != 2 {
		panic(errs.Errorf(op, errs.ErrShape, "the ids have shape %v, want [batch length]", ids.Shape()))
	}
	if ids.Dim(1) > m.about.context {
		panic(errs.Errorf(op, errs.ErrShape, "got %d tokens, and the model's context length is %d", ids.Dim(1), m.about.context))
	}
	var temps scratch.List
	defer temps.Free()
	return temps.Add(m.logits(temps.Add(m.hidden(ids, &place{})))).As(tensor.Float32)
}

func (m *LM) tensors() []nn.Named { return slices.Concat(nn.NamedParams(m), nn.NamedBuffers(m)) }

// Free releases the weights now, rather than once nothing refers to the model. Any later use is an error.
func (m *LM) Free() {
	if m == nil || m.about == nil {
		return
	}
	cuda.Forget(&m.about.decoding)
	_ = tensor.Try(func() { // it fails if they have been freed
		for _, p := range m.tensors() {
			p.Tensor.Free()
		}
	})
}

// Save writes a folder, which it makes if need be, that LoadLM and transformers load: the
// settings, the weights and the tokenizer. If it fails, the old files are left whole.
// Quantised weights are written as they are, for LoadLM alone; nn.As makes floats of them.
func (m *LM) Save(dir string) error {
	if err := scratch.Try(func() error { return m.save(dir) }); err != nil {
		return fmt.Errorf("save language model %s: %w", dir, err)
	}
	return nil
}

func (m *LM) save(dir string) error {
	m.mustExist("Save")
	var views scratch.List
	defer views.Free()
	weights := map[string]*tensor.Tensor{}
	for _, p := range m.tensors() {
		if strings.Contains(p.Name, ".lora_") {
			return errors.New("the model has adapters; save those with nn.SaveLoRA, or call nn.MergeLoRA first")
		}
		if weights[p.Name] = p.Tensor; strings.HasPrefix(p.Name, gpt2Blocks) && p.Tensor.DType() != tensor.Uint8 {
			weights[p.Name] = views.Add(p.Tensor.T())
		}
	}
	table, head := m.ends()
	dtype := table.Weight.DType().String()
	if table.Weight.DType() == tensor.Uint8 {
		dtype = m.about.dtype
	}
	changes := map[string]any{"tie_word_embeddings": head == nil, "dtype": dtype}
	if m.about.file.Has("torch_dtype") {
		changes["torch_dtype"] = changes["dtype"]
	}
	others, err := m.about.others()
	if err != nil {
		return err
	}
	return pretrained.Save(dir, m.about.file, changes, weights, others)
}

package session

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/shell/foresight"
)

// fitting returns a notebook whose default device is empty: a GPU if the tests have one, and otherwise a CPU of its own.
func fitting(t *testing.T) (*notebook, *pool.Device) {
	t.Helper()
	name := "cpu:77"
	if gputest.Enabled() {
		name = "gpu:0"
	}
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect("%device "+name, "")
	device := pool.Default()
	device.EmptyCache()
	t.Cleanup(func() {
		n.run("%reset")
		device.SetLimit(0)
		pool.SetDefault(nil)
	})
	return n, device
}

// predict returns the report on a cell, and its part for the default device unless the arguments name another.
func (n *notebook) predict(args, code string) (r foresight.Report, d foresight.Device) {
	n.t.Helper()
	printed := n.run("%%fit --json " + args + "\n" + code)
	if err := json.Unmarshal([]byte(printed), &r); err != nil {
		n.t.Fatalf("%.80s\n--- got\n%s", code, printed)
	}
	d, ok := lists.Find(r.Devices, func(d foresight.Device) bool { return d.Device == pool.Default().String() })
	if !ok || strings.Contains(args, "gpu") {
		d = r.Devices[len(r.Devices)-1]
	}
	p := d.Parts
	if sum := p.Weights + p.Gradients + p.Optimiser + p.Activations + p.Caches + p.Workspace + p.Other; sum != d.Peak {
		n.t.Errorf("the parts %+v add up to %d, but the peak is %d", p, sum, d.Peak)
	}
	return r, d
}

// really runs a cell, and returns its peak, or -1 if it runs out of memory.
func (n *notebook) really(code string) int64 {
	n.t.Helper()
	failure := n.Execute(Cell{Code: code}, printer{})
	peak := pool.Default().Ledger().Peak
	if _, err := io.ReadAll(n.output); err != nil {
		n.t.Fatal(err)
	}
	if failure != nil && failure.Name == OutOfMemory {
		return -1
	} else if failure != nil {
		n.t.Fatalf("%s\n--- got\n%v", code, failure)
	}
	return peak
}

// foresee predicts a cell and then runs it.
func (n *notebook) foresee(code string) (foresight.Report, foresight.Device) {
	n.t.Helper()
	before := pool.Default().Ledger()
	r, d := n.predict("", code)
	if after := pool.Default().Ledger(); after.Live != before.Live || after.Peak != before.Live || after.SystemAllocs != before.SystemAllocs {
		n.t.Errorf("the prediction changed the ledger from %+v to %+v", before, after)
	}
	real := n.really(code)
	if n.t.Logf("predicted %d, really %d: %+v", d.Peak, real, d.Parts); d.Peak != real || !d.Fits {
		n.t.Errorf("%s\n--- the peak was %d, but the prediction %+v", code, real, d)
	}
	return r, d
}

const trainingStep = `
loss, grads := tensor.Grad(params, func() *tensor.Tensor { return nn.CrossEntropy(net.Forward(x), y) })
opt.Step(grads)
fmt.Println(loss.Item())`

func training(model, input, labels string) string {
	return fmt.Sprintf("net := %s\nnn.SetTraining(net, true)\nparams := nn.Params(net)\nopt := optim.NewAdam(params, 0.001)\nx, y := %s, %s", model, input, labels)
}

// writeGPT2 returns a cell that saves a small one in a folder.
func writeGPT2(dir string) string {
	return fmt.Sprintf(`dir := %q
os.WriteFile(dir+"/config.json", []byte(%#q), 0o666)
{
	w := map[string]*tensor.Tensor{}
	add := func(name string, shape ...int) { w["transformer."+name] = tensor.Randn(shape...).Mul(0.1) }
	add("wte.weight", 100, 32)
	add("wpe.weight", 512, 32)
	for name, shape := range map[string][]int{"ln_1": {32}, "ln_2": {32}, "attn.c_attn": {32, 96}, "attn.c_proj": {32, 32}, "mlp.c_fc": {32, 128}, "mlp.c_proj": {128, 32}} {
		for _, layer := range []string{"h.0.", "h.1."} {
			add(layer+name+".weight", shape...)
			add(layer+name+".bias", shape[len(shape)-1])
		}
	}
	add("ln_f.weight", 32)
	add("ln_f.bias", 32)
	if err := tensorio.SaveAll(dir+"/model.safetensors", w); err != nil {
		panic(err)
	}
}`, dir, `{"model_type": "gpt2", "vocab_size": 100, "n_positions": 512, "n_layer": 2, "n_head": 2, "n_embd": 32, "bos_token_id": 0, "eos_token_id": 0}`)
}

func TestFitPredictsTraining(t *testing.T) {
	const images, classes = "tensor.Randn(2, 3, 16, 16)", "tensor.RandInt(0, 10, 2)"
	models := map[string]string{
		"convolutions": training("nn.Sequential{nn.NewConv2D(3, 8, 3), nn.NewBatchNorm(8), nn.ReLU{}, nn.NewDropout(0.1), nn.Flatten{}, nn.NewLinear(8*14*14, 10)}", images, classes),
		"LSTM":         training("nn.Sequential{nn.NewEmbedding(50, 16), nn.NewLSTM(16, 24), nn.Flatten{}, nn.NewLinear(9*24, 10)}", "tensor.RandInt(0, 50, 2, 9)", classes),
	}
	if !gputest.Enabled() && engineUnderTest == "" || os.Getenv("GOX_TEST_LARGE") != "" { // the double is slow
		models["ResNet-18"] = training("zoo.ResNet18(10)", "tensor.Randn(2, 3, 32, 32)", classes)
	}
	if os.Getenv("GOX_TEST_LARGE") != "" {
		for _, name := range []string{"ResNet34", "ResNet50", "VGG11", "VGG16BN"} {
			models[name] = training("zoo."+name+"(1000)", "tensor.Randn(2, 3, 224, 224)", classes)
		}
	}
	for name, setup := range models {
		t.Run(name, func(t *testing.T) {
			n, _ := fitting(t)
			r, first := n.foresee(setup + trainingStep)
			_, second := n.foresee(trainingStep)
			var bytes int64
			if _, err := fmt.Sscan(n.run("bytes := 0\nfor _, p := range params { bytes += 4 * p.Size() }\nfmt.Println(bytes)"), &bytes); err != nil {
				t.Fatal(err)
			}
			for _, d := range []foresight.Device{first, second} { // batch norm has statistics, and each count of steps is in Go
				if p := d.Parts; p.Weights < bytes || p.Weights > bytes+bytes/100 || p.Gradients == 0 || p.Optimiser > 2*bytes+bytes/100 {
					t.Errorf("the parameters take %d bytes, but the parts are %+v", bytes, p)
				}
			}
			if second.Parts.Optimiser < 2*bytes || r.Estimate {
				t.Errorf("got %+v, and the notes %v", second.Parts, r.Notes)
			}
		})
	}
}

func TestFitPredictsALanguageModel(t *testing.T) {
	n, _ := fitting(t)
	n.really(writeGPT2(t.TempDir()))
	if _, d := n.foresee("lm, err := nlp.LoadLM(dir)"); d.Parts.Weights < d.Peak*9/10 {
		t.Errorf("loading gave the parts %+v", d.Parts)
	}
	n.foresee("small, err := nlp.LoadLM(dir, nlp.Quantize(8))\nsmall.Free()")
	r, d := n.foresee("for range lm.Continue([]int{5, 6, 7}, nlp.MaxTokens(70), nlp.EndTokens()) {\n}")
	if d.Parts.Caches == 0 || !r.Estimate {
		t.Errorf("generation gave the parts %+v, and the notes %v", d.Parts, r.Notes)
	}
	n.foresee(`nn.SetTraining(lm, true)
params := nn.Params(lm)
opt, ids := optim.NewAdamW(params, 0.001), tensor.RandInt(0, 100, 2, 12)
for range 2 {
	_, grads := tensor.Grad(params, func() *tensor.Tensor { return nn.CrossEntropy(lm.Forward(ids).Reshape(24, 100), ids.Reshape(24)) })
	optim.ClipNorm(grads, 1)
	opt.Step(grads)
}`)
}

func TestFitPredictsPlans(t *testing.T) {
	n, _ := fitting(t)
	n.really(fmt.Sprintf(`net := nn.Sequential{nn.NewConv2D(3, 16, 3), nn.NewBatchNorm(16), nn.ReLU{}, nn.Flatten{}, nn.NewLinear(16*10*10, 5)}
nn.SetTraining(net, false)
path := %q
traced, err := symbol.NewModel(symbol.Trace(net, 1, 3, 12, 12), symbol.Weights(net))
if err := traced.SaveONNX(path); err != nil { panic(err) }
fast, x := symbol.Hybridize(net), tensor.Rand(1, 3, 12, 12)`, filepath.Join(t.TempDir(), "m.onnx")))
	for range 2 { // the second finds the plan and its packed weights
		n.foresee("fast.Forward(x).Free()")
	}
	n.foresee("m, err := symbol.LoadONNX(path)\nm.Forward(x).Free()")
	n.foresee("m.Forward(x).Free()")
	n.foresee(`s := symbol.Apply("SoftmaxOutput", "softmax", nil, symbol.Apply("FullyConnected", "fc", symbol.Attrs{"num_hidden": "5"}, symbol.Var("data")))
ex := s.Bind(x.Device(), symbol.Shapes{"data": {8, 20}}, symbol.WithGrad())
ex.Forward(tensor.Rand(8, 20), tensor.RandInt(0, 5, 8))
ex.Backward()`)
}

// randomProgram keeps matrices of [rows width] in variables, in a slice and in locals.
func randomProgram(r *rand.Rand) string {
	rows, width := 1+r.IntN(40), 1+r.IntN(40)
	var value func(names []string, depth int) string
	value = func(names []string, depth int) string {
		if depth == 0 {
			return names[r.IntN(len(names))]
		}
		a, b := value(names, depth-1), value(names, r.IntN(depth))
		forms := []string{
			a + ".Add(" + b + ")", a + ".Mul(" + b + ").Tanh()", a + ".MatMul(w)", a + ".Softmax(1)", a + ".Sub(" + b + ".Mean(0))", a + ".Clone()",
			a + ".T().MatMul(" + b + ").Sum(0).Mul(" + a + ")", a + ".As(tensor.Float64).Sigmoid().As(tensor.Float32)",
			fmt.Sprintf("tensor.Concat(0, %s, %s).Slice(0, 0, %d)", a, b, rows), fmt.Sprintf("%s.T().Reshape(%d, %d)", a, rows, width),
		}
		return forms[r.IntN(len(forms))]
	}
	lines := []string{fmt.Sprintf("a, b, w := tensor.Rand(%d, %d), tensor.Randn(%[1]d, %[2]d), tensor.Rand(%[2]d, %[2]d)\nvar kept []*tensor.Tensor", rows, width)}
	for range 2 + r.IntN(5) {
		outer, inner := value([]string{"a", "b"}, 1+r.IntN(3)), value([]string{"a", "b", "h"}, 1+r.IntN(3))
		forms := []string{
			"a = " + outer, "kept = append(kept, " + outer + ")", "kept = nil", "storage.Collect()",
			fmt.Sprintf("{ h := %s; for range %d { h = %s }; b = h }", outer, r.IntN(7), inner),
			fmt.Sprintf("{ _, g := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor { h := %s; return %s.MatMul(w).Sum() }); w.Assign(w.Sub(g[0].Tanh())) }", outer, inner),
			fmt.Sprintf("tensor.Autocast(tensor.BFloat16, func() { %s.MatMul(w).Sum().Item() })", "a"),
		}
		lines = append(lines, forms[r.IntN(len(forms))])
	}
	return strings.Join(append(lines, "kept = nil"), "\n")
}

func TestFitPredictsRandomPrograms(t *testing.T) {
	n, device := fitting(t)
	r, programs := rand.New(rand.NewPCG(20, 1)), 12
	if engineUnderTest != "" || gputest.Enabled() {
		programs = 8
	}
	defer device.SetPoolType("bestfit") //nolint:errcheck // it is a type
	for range programs {
		n.expect("%mem pool "+pool.Types()[r.IntN(4)], "......")
		n.foresee(randomProgram(r))
	}
}

func TestFitFollowsSweeps(t *testing.T) {
	if gputest.Enabled() {
		t.Skip("the double is too slow for the 64 MiB that bring a sweep on")
	}
	n, _ := fitting(t)
	n.foresee("x := tensor.Zeros(1 << 20)\nfor range 40 {\n\tx = x.Add(1)\n}")
	n.foresee("x = nil\nbig := tensor.Zeros(20 << 20)")
}

// Under a limit the verdict must be the pool's own, to the byte.
func TestFitKnowsWhatFits(t *testing.T) {
	n, device := fitting(t)
	r, verdicts := rand.New(rand.NewPCG(20, 2)), map[bool]int{}
	for range 8 {
		sizes := lists.Map(lists.Range(0, 4), func(int) any { return fmt.Sprint(1+r.IntN(24), "<<16") }) // no literals, for which a batch would be sought
		n.really(fmt.Sprintf("a, b := tensor.Zeros(%s), tensor.Zeros(%s)\na = nil", sizes[:2]...))
		device.SetLimit(device.Ledger().Live + int64(r.IntN(12<<20)))
		code := fmt.Sprintf("c := tensor.Zeros(%s)\nd := tensor.Zeros(%s)", sizes[2:]...)
		_, d := n.predict("", code)
		if verdicts[d.Fits]++; d.Fits != (n.really(code) >= 0) {
			t.Errorf("%s\n--- wrongly got %+v", code, d)
		}
		device.SetLimit(0)
		n.run("%reset")
	}
	if len(verdicts) != 2 {
		t.Errorf("got only the verdicts %v", verdicts)
	}
}

const deepModel = `net := nn.Sequential{}
for range 8 { net = append(net, nn.NewLinear(60, 60), nn.Tanh{}) }
params := nn.Params(net)`

func deepStep(batch string) string {
	return fmt.Sprintf("{\nx, y := tensor.Randn(%s, 128, 60), tensor.RandInt(0, 60, %[1]s)\ntensor.Grad(params, func() *tensor.Tensor { return nn.CrossEntropy(net.Forward(x).Mean(1), y) })\n}", batch)
}

func TestFitsSuggestionsWork(t *testing.T) {
	if gputest.Enabled() {
		t.Skip("the double is too slow for what fills a card's pages")
	}
	n, device := fitting(t)
	n.really(deepModel + "\nconst batchSize = 64\nbig := tensor.Zeros(30, 1, 300)")
	kinds := map[string]bool{}
	for _, c := range []struct {
		code  string
		limit int64
	}{
		{deepStep("64"), 8 << 20}, {"batch := 64\ntensor.Rand(batch, 1<<15).Sum().Item()", 7 << 20}, {"tensor.Rand(batchSize, 1<<15).Sum().Item()", 7 << 20},
		{"tensor.Rand(32, 1<<15).Exp().Sum().Item()", 4 << 20}, {"big.Mul(big.Transpose(1, 2)).Sum().Item()", 8 << 20},
	} {
		device.SetLimit(c.limit)
		device.EmptyCache()
		r, d := n.predict("", c.code)
		if d.Fits || n.really(c.code) >= 0 || !slices.ContainsFunc(r.Remedies, func(r foresight.Remedy) bool { return r.Batch > 0 }) {
			t.Fatalf("%s\n--- got %+v", c.code, r)
		}
		for _, remedy := range r.Remedies {
			code := remedy.Code
			if code == "" {
				code = c.code
			}
			if strings.Contains(remedy.Text, "Autocast") {
				code = "tensor.Autocast(tensor.BFloat16, func() {\n" + code + "\n})"
			}
			n.really("whole := big")
			device.SetLimit(max(c.limit, remedy.Limit))
			device.EmptyCache()
			if real := n.really(code); (real >= 0) != remedy.Fits || remedy.Fits && math.Abs(float64(real-remedy.Peak)) > float64(real)/100 || remedy.Fits && (device.Recomputed().Bytes > 0) != remedy.Recomputes {
				t.Errorf("following %v gave a peak of %d, want %d", remedy, real, remedy.Peak)
			}
			kinds[remedy.Kind] = kinds[remedy.Kind] || remedy.Fits
			n.really("big = whole\nconst batchSize = 64")
			if larger := regexp.MustCompile(fmt.Sprint(`\b`, remedy.Batch, `\b`)).ReplaceAllString(code, fmt.Sprint(remedy.Batch+1)); remedy.Batch > 0 && !remedy.Recomputes {
				if device.EmptyCache(); n.really(larger) >= 0 && device.Recomputed().Bytes == 0 {
					t.Errorf("one more than %v fits too", remedy)
				}
				n.really("big = whole\nconst batchSize = 64")
			}
		}
	}
	if !kinds["batch"] || !kinds["half"] || !kinds["recompute"] {
		t.Errorf("these were shown to fit: %v", kinds)
	}
}

func TestFitSuggestsQuantisedWeights(t *testing.T) {
	if gputest.Enabled() {
		t.Skip("a card's pages are larger than the model")
	}
	n, device := fitting(t)
	t.Chdir(t.TempDir())
	n.really(strings.NewReplacer("32", "256", "96", "768", "128", "1024").Replace(writeGPT2("."))) // 6.6 MiB
	n.run("%empty_cache")
	device.SetLimit(5 << 20)
	const code = "lm, err := nlp.LoadLM(dir)\nif err != nil { panic(err) }"
	r, d := n.predict("", code)
	remedy, _ := lists.Find(r.Remedies, func(r foresight.Remedy) bool { return r.Kind == "quantize" })
	if d.Fits || !remedy.Fits || !strings.Contains(remedy.Code, "nlp.LoadLM(dir, nlp.Quantize(") {
		t.Fatalf("got %+v", r)
	}
	if real := n.really(remedy.Code); real != remedy.Peak {
		t.Errorf("following %v gave a peak of %d", remedy, real)
	}
}

func TestFitSizesACardThatIsNotThere(t *testing.T) {
	if gputest.Enabled() {
		t.Skip("there is one")
	}
	n, _ := fitting(t)
	n.really("w := tensor.Ones(1024, 1024)")
	n.expect("%%fit gpu 24GiB\nx := tensor.Rand(1<<20, 1024)\ny := x.Mul(w.At(0))", `gpu:0  fits: peak 8.00 GiB of 23.2 GiB
  reached at cell 3, line 3: y := x.Mul(w.At(0))
  a card of 24.0 GiB, less an allowance of 768 MiB for the context, libraries and driver, which is assumed
  the 4.00 MiB that variables hold on cpu:77 is taken to be on gpu:0
  ▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒·······································
    ▒ activations    8.00 GiB  cell 3, line 3: y := x.Mul(w.At(0))
    ░ other tensors  4.00 MiB  cell 2, line 1: w := tensor.Ones(1024, 1024)`)
	if _, d := n.predict("gpu:1 8GiB", "tensor.On(storage.GPU(1)).Zeros(1<<21, 1024)"); d.Fits || d.Peak != 8<<30+4<<20 || d.Device != "gpu:1" {
		t.Errorf("got %+v", d)
	}
	n.expect("%%fit gpu\nw.Sum()", "MagicError: cell 5:1: %%fit: cannot use gpu:0: ...; to size a card that this machine lacks, give its memory, as in %%fit gpu:0 24GiB")
	n.expect("storage.Devices()[len(storage.Devices())-1].String()[:3]", "=> ...cpu...")
}

func TestFitReadsOnlyHeaders(t *testing.T) {
	n, _ := fitting(t)
	const bytes = 1 << 36
	header := fmt.Sprintf(`{"w":{"dtype":"F32","shape":[%d],"data_offsets":[0,%d]}}`, bytes/4, bytes)
	path := filepath.Join(t.TempDir(), "huge.safetensors")
	if err := os.WriteFile(path, append([]byte{byte(len(header)), 0, 0, 0, 0, 0, 0, 0}, header...), 0o666); err != nil {
		t.Fatal(err)
	} else if err := os.Truncate(path, int64(8+len(header)+bytes)); err != nil {
		t.Skip("no sparse file:", err)
	}
	for size, fits := range map[string]bool{"100GiB": true, "60GiB": false} {
		if _, d := n.predict(size, fmt.Sprintf("all, err := tensorio.LoadAll(%q)", path)); d.Peak != bytes || d.Fits != fits {
			t.Errorf("with %s, got %+v", size, d)
		}
	}
}

func TestFitNamesWhatDependsOnARead(t *testing.T) {
	n, _ := fitting(t)
	n.really(`x := tensor.Rand(8)
func total(t *tensor.Tensor) float64 { return t.Sum().Item() }
func small(v float64) bool {
	return v < 0.1
}
hidden := func() bool { return x.Sum().Item() > 3 }`)
	for code, line := range map[string]int{
		"v := x.Sum().Item()\nfmt.Println(v, x)\nvar all []float64\nall = append(all, v)\nfor range all { x.Mul(v) }\nif len(all) > 0 { x.Exp() }": 0,
		"v := 2.0\nif v > 1 { fmt.Println(total(x)) }":                           0,
		"x.Exp()\nif x.Sum().Item() > 3 { x.Exp() }":                             3,
		"v := total(x)\nx.Exp()\nfor !small(v) { v = 0 }":                        4,
		"var s struct{ n int }\ns.n = int(x.Max().Item())\ntensor.Zeros(2, s.n)": 4,
		"for _, v := range x.Float32s() {\n\tswitch {\n\tcase v > 0:\n\t}\n}":    4,
		"x.Exp()\nx.Gt(0.5).NonZero()":                                           3,
		"x.Exp()\nhidden()":                                                      6,
	} {
		r, _ := n.predict("", code)
		if line == 0 && (r.Estimate || r.Notes != nil) || line > 0 && (!r.Estimate || len(r.Notes) != 1 || r.Notes[0].Line != line) {
			t.Errorf("%s\n--- got %+v, want line %d", code, r.Notes, line)
		}
	}
	n.expect("%%fit\nif x.Sum().Item() > 3 { x.Exp() }", "...  fits: peak ... (an estimate) of ...\n......\n"+
		"estimate: control flow depends on a tensor's values, which read as 1, at cell ..., line 2: if x.Sum().Item() > 3 { x.Exp() }")
	n.expect("%%fit\n[]int{7}[x.ArgMax().Int64()]", "Panic: ...index out of range [1]...\n......\nnote: under %%fit every element reads as 1, first at ...")
}

func TestFitLeavesLongLoops(t *testing.T) {
	n, _ := fitting(t)
	n.really(`x := tensor.Rand(256)
func spin(steps int) {
	for i := 0; i < steps; i++ {
		x.Exp().Free()
	}
}`)
	for code, peak := range map[string]int64{
		"spin(1e12)\ntensor.Zeros(512).Free()": 3072,
		"for { x.Exp().Free() }":               2048,
		"outer: for range 1 << 40 { for range 1 << 40 { x.Exp().Free(); continue outer } }":                  2048,
		"for i := range 1 << 40 {\n\tx.Exp().Free()\n\tif i%20000 == 19999 { tensor.Zeros(1024).Free() }\n}": 5120,
	} {
		if r, d := n.predict("", code); d.Peak != peak || r.Estimate || len(r.Notes) == 0 || r.Notes[0].Kind != "loop" || r.Growths != nil {
			t.Errorf("%s\n--- got %+v", code, r)
		}
	}
	const keep = " { kept = append(kept, x.Exp()) }"
	if r, _ := n.foresee("var kept []*tensor.Tensor\nfor range 50" + keep + "\nkept = nil"); r.Estimate || len(r.Growths) != 1 || r.Growths[0].Rate != 1024 {
		t.Errorf("got %+v", r)
	}
	if engineUnderTest != "" {
		return
	}
	if r, d := n.predict("2TiB", "for range 1_000_000_000"+keep); !d.Fits || d.Peak != 1024*(1e9+1) || !r.Estimate || r.Growths[0].Rate != 1024 || r.Growths[0].Line != 2 {
		t.Errorf("got %+v", r)
	}
	if r, d := n.predict("", "for"+keep); d.Fits || r.Growths[0].Rate != 1024 {
		t.Errorf("got %+v", r)
	}
}

func TestFitRefusesBadArguments(t *testing.T) {
	n, _ := fitting(t)
	for args, want := range map[string]string{"tpu": `"tpu" is not a device...`, "cpu lots": "...usage: ...", "0": "...above zero...", "cpu:-1": "there is no device cpu:-1", "-3": "...usage: ..."} {
		n.expect("%%fit "+args+"\ntensor.Ones(1)", "MagicError: cell ...: %%fit: "+want)
	}
	n.expect("%%fit", "MagicError: ...there is no code to size...")
	n.expect("%%fit\nfor range 3 { missing() }", "CompileError: cell ...:2:15: undefined: missing\n......")
	n.expect("%%fit\ntensor.Ones(2).Add(tensor.Ones(3))", "Panic: cell ...:2: Add: ...\n......")
}

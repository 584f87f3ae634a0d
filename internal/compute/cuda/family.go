package cuda

import (
	"slices"

	"github.com/gox-notebook/gox/internal/device/driver"
)

// A Family is kernels that are checked against the CPU together, before the first of them is used.
type Family struct {
	Name    string // for a plain one, that of its module
	Does    string
	Instead string // what takes its place if it fails; empty for a plain one, whose ops are then errors

	number int
	module string
	absent func(*Stream) error // why the GPU would not use it anyway
}

// Families lists them all, the plain ones first.
var Families []*Family

const mostFamilies = 64

func newFamily(f Family) *Family {
	f.number, Families = len(Families), append(Families, &f)
	return &f
}

func init() {
	fast := len(Families)
	for _, f := range [][2]string{
		{"copy", "copies and conversions"}, {"check", "checks of indexes and labels"}, {"generate", "ranges, random numbers and dropout"},
		{"floats", "element-wise ops on floats"}, {"floats4", "element-wise ops of three or four floats"},
		{"doubles", "element-wise ops in float64"}, {"integers", "element-wise ops on integers"}, {"compare", "comparisons and Where"},
		{"reduce", "reductions"}, {"scan", "running sums and products"}, {"sort", "sorts and searches"}, {"index", "gathers and scatters"},
		{"matmul", "matrix products"}, {"matmul_mixed", "matrix products of halves"}, {"matmul_integers", "matrix products of integers"},
		{"conv", "convolutions"}, {"conv_f64", "convolutions in float64"}, {"pooling", "pooling layers"},
		{"norm", "normalisations"}, {"batch_halves", "batch norms of halves"}, {"softmax", "softmaxes and class losses"},
		{"update", "optimisers' steps"}, {"attention", "attention layers"}, {"rotary", "rotary embeddings"},
		{"thin", "products on a few tokens"}, {"quant", "reads of quantised weights"}, {"recurrent", "recurrent layers"}, {"ctc", "CTC losses"},
		{"linalg", "factorisations"}, {"fourier", "Fourier transforms"}, {"resize", "resizes"}, {"grid", "grid samples"},
		{"detect", "box suppression and region pooling"},
	} {
		newFamily(Family{Name: f[0], Does: f[1], module: f[0]})
	}
	Families = slices.Concat(Families[fast:], Families[:fast])
}

const (
	ownKernels   = "gox's own kernels"
	plainKernels = "the plain kernels"
)

var (
	blasFamily = newFamily(Family{Name: "cublas", Does: "matrix products on cuBLASLt", Instead: ownKernels,
		absent: func(*Stream) error { _, err := driver.BLASLibrary(); return err }})
	dnnFamily = newFamily(Family{Name: "cudnn", Does: "convolutions on cuDNN", Instead: ownKernels,
		absent: func(*Stream) error { _, err := driver.DNNLibrary(); return err }})
	graphsFamily = newFamily(Family{Name: "graphs", Does: "replays of CUDA graphs", Instead: "single launches", module: "put",
		absent: func(s *Stream) error { return s.gpu.Graphs() }})
	pinnedFamily = newFamily(Family{Name: "pinned", Does: "uploads through pinned memory", Instead: "plain copies",
		absent: func(s *Stream) error { return s.gpu.Pinning() }})
	bfloat16AttentionFamily = newFamily(Family{Name: "attention_bf16", Does: "attention layers on tensor cores, in bfloat16", Instead: plainKernels,
		module: "attention_bf16_sm80", absent: (*Stream).lacksTensorCores})
	float16AttentionFamily = newFamily(Family{Name: "attention_f16", Does: "attention layers on tensor cores, in float16", Instead: plainKernels,
		module: "attention_f16_sm80", absent: (*Stream).lacksTensorCores})
	packedFamily = newFamily(Family{Name: "quant_products", Does: "quantised products on tensor cores", Instead: plainKernels,
		module: "quant_sm80", absent: (*Stream).lacksTensorCores})
	partsFamily    = newFamily(Family{Name: "attention_split", Does: "attention layers on a few tokens", Instead: plainKernels, module: "attention_split"})
	vectorsFamily  = newFamily(Family{Name: "thin_vectors", Does: "wide reads of weights for a few tokens", Instead: plainKernels})
	chainFamily    = newFamily(Family{Name: "chain", Does: "chains of element-wise ops", Instead: "separate launches", module: "chain"})
	longRowsFamily = newFamily(Family{Name: "long_rows", Does: "softmaxes and norms of long rows", Instead: plainKernels})
	batchFamily    = newFamily(Family{Name: "update_batches", Does: "updates of many parameters at once", Instead: "separate launches"})
)

func familyOf(module string) *Family {
	i := slices.IndexFunc(Families, func(f *Family) bool { return f.module == module })
	if i < 0 {
		panic("cuda: the module " + module + " has no family")
	}
	return Families[i]
}

// Absent returns why a GPU would not use the family even if it were right, or nil.
func (f *Family) Absent(s *Stream) error {
	if f.absent == nil {
		return nil
	}
	return f.absent(s)
}

func (f *Family) isLibrary() bool { return f == blasFamily || f == dnnFamily }

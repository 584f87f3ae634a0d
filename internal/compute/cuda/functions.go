package cuda

import (
	"math"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// functionLists has the element-wise functions of each module, in the order of its source.
var functionLists = map[string]string{
	"floats": `
		Add Sub Mul Div Maximum Minimum Neg Abs Sign Floor Ceil Round Trunc Square Cube Sqrt Rsqrt Reciprocal Exp Log Tanh Erf
		ReLU Sigmoid GELU SiLU LeakyReLU AbsGrad ReLUGrad ExpGrad TanhGrad SigmoidGrad GELUGrad SiLUGrad PReLUSlopeGrad`,
	"floats4": `
		Clamp DivisorGrad GreaterGrad ClampGrad ClampLowGrad ClampHighGrad LeakyReLUGrad`,
	"doubles": `
		Pow FloorDiv Mod Softplus ELU Expm1 Log1p Log2 Log10 Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Atan2
		BinaryCrossEntropy BaseGrad ExponentGrad ModulusGrad SoftplusGrad ELUGrad SqrtGrad RsqrtGrad ReciprocalGrad ErfGrad
		Expm1Grad Log1pGrad Log2Grad Log10Grad SinGrad CosGrad TanGrad AsinGrad AcosGrad AtanGrad SinhGrad CoshGrad AsinhGrad
		AcoshGrad AtanhGrad Atan2RiseGrad Atan2RunGrad BinaryCrossEntropyGrad BinaryCrossEntropyTargetGrad`,
	"integers": `
		Add Sub Mul Pow FloorDiv Mod Maximum Minimum Clamp Neg Abs Sign ReLU Floor Not Xor WrapIndex`,
	"compare": `
		Eq Ne Lt Le Gt Ge IsNaN IsInf IsFinite`,
}

// A form is a function for one dtype: a kernel, and the case in it.
type form struct {
	kernel *Kernel
	code   int32
}

type forms = [array.NumDTypes]form

var functions = sync.OnceValue(func() map[string]*forms {
	all := map[string]*forms{}
	define := func(name string, kernels byDType, code int) {
		if all[name] == nil {
			all[name] = new(forms)
		}
		for dtype, kernel := range kernels {
			if kernel != nil {
				all[name][dtype] = form{kernel, int32(code)}
			}
		}
	}
	for module, of := range map[string]func(module, name string) byDType{
		"floats": forFloats, "floats4": forFloats, "doubles": forFloats, "integers": forIntegers, "compare": forAll,
	} {
		kernels := of(module, module)
		for code, name := range strings.Fields(functionLists[module]) {
			define(name, kernels, code)
		}
	}
	define("Where", forBits("compare", "where"), 0)
	all["And"], all["Or"] = all["Minimum"], all["Maximum"]
	all["PReLU"], all["PReLUGrad"] = all["LeakyReLU"], all["LeakyReLUGrad"]
	all["Add"][array.Bool] = all["Or"][array.Bool]
	for _, name := range []string{"Ceil", "Round", "Trunc"} {
		for dtype := range array.NumDTypes {
			if !dtype.IsFloat() {
				all[name][dtype] = all["Floor"][dtype]
			}
		}
	}
	return all
})

// HasFunction reports whether Map has the named function for operands of a dtype.
func HasFunction(name string, dtype array.DType) bool {
	f := functions()[name]
	return f != nil && f[dtype].kernel != nil
}

// Map applies the element-wise function of the named op. The operands have the
// given dtype, but for Where's condition, and are broadcast to out's shape. One may
// share memory with out only if it has the same layout. If an operand is refused,
// nothing is written.
func Map(s *Stream, name string, dtype array.DType, out *array.View, in ...Operand) {
	if !dtype.IsFloat() || name == "BinaryCrossEntropy" {
		checkOperands(s, name, dtype, in)
	} else if name == "Pow" && in[1].View == nil {
		if cheaper, ok := cheapPowers[in[1].Constant.Float()]; ok {
			name = cheaper
		}
	}
	functions()[name][dtype].apply(s, dtype, out, in...)
}

var cheapPowers = map[float64]string{2: "Square", 3: "Cube", -1: "Reciprocal"}

func checkOperands(s *Stream, name string, dtype array.DType, in []Operand) {
	switch name {
	case "Pow":
		if fault, bad := within(0, math.MaxInt64).findIn(s, in[1], dtype); bad {
			panic(errs.Errorf(name, errs.ErrValue, "an integer cannot be raised to the negative power %d; convert it to a float first", fault.Int()))
		}
	case "FloorDiv", "Mod":
		if _, bad := (rule{kind: notZero}).findIn(s, in[1], dtype); bad {
			panic(errs.Errorf(name, errs.ErrValue, "integer division by zero"))
		}
	case "BinaryCrossEntropy":
		if fault, bad := (rule{kind: probability}).findIn(s, in[0], dtype); bad {
			panic(errs.Errorf(name, errs.ErrValue, "the probability %v is not from 0 to 1; for logits use BinaryCrossEntropyWithLogits", fault.Float()))
		}
		if fault, bad := (rule{kind: probability}).findIn(s, in[1], dtype); bad {
			panic(errs.Errorf(name, errs.ErrValue, "the target %v is not from 0 to 1", fault.Float()))
		}
	}
}

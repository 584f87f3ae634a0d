package tensor_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/tensor"
)

func TestString(t *testing.T) {
	freed := tensor.Ones(1)
	freed.Free()
	for want, x := range map[string]*tensor.Tensor{
		"<nil>":          nil,
		"<freed tensor>": freed,
		"[  0.50 -12.25    NaN   +Inf] (shape [4], float64, cpu:0)": tensor.From([]float64{0.5, -12.25, math.NaN(), math.Inf(1)}),
		"[1.0000e-06 1.0000e+00] (shape [2], float64, cpu:0)":       tensor.From([]float64{1e-6, 1}),
		"1.0000 (shape [], float64, cpu:0)":                         tensor.From(1.00001),
		"[ true false] (shape [2], bool, cpu:0)":                    tensor.From([]bool{true, false}),
		"9007199254740993 (shape [], int64, cpu:0)":                 tensor.From(1<<53 + 1),
		`[[[0. 1.]
  [2. 3.]]

 [[4. 5.]
  [6. 7.]]]
(shape [2 2 2], float32, cpu:0)`: tensor.Arange(8).Reshape(2, 2, 2),
		`[[   0   50  100 ... 1850 1900 1950]
 [   1   51  101 ... 1851 1901 1951]
 [   2   52  102 ... 1852 1902 1952]
 ...
 [  47   97  147 ... 1897 1947 1997]
 [  48   98  148 ... 1898 1948 1998]
 [  49   99  149 ... 1899 1949 1999]]
(shape [50 40], int32, cpu:0)`: tensor.Of(tensor.Int32).Arange(2000).Reshape(40, 50).T(),
		`[ 0.  1.  2.  3.  4.  5.  6.  7.  8.  9. 10. 11. 12. 13. 14. 15. 16. 17. 18.
 19. 20.]
(shape [21], float32, cpu:0)`: tensor.Arange(21),
	} {
		if got := x.String(); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestStringIsBounded(t *testing.T) {
	for _, shape := range [][]int{{1 << 40}, slices.Repeat([]int{2}, 32), slices.Repeat([]int{10}, 12)} {
		if n := strings.Count(tensor.Full(7).Expand(shape...).String(), "7."); n < 6 || n > 1000 {
			t.Errorf("shape %v printed %d elements", shape, n)
		}
	}
}

func TestFormatVerbs(t *testing.T) {
	got := fmt.Sprintf("%.2f %03d %.1f %g %v", tensor.Full(1.0/3), tensor.From([]int{1, 20}), tensor.From(2), tensor.Full(0.1), tensor.Ones(1))
	if want := "0.33 [001 020] 2.0 0.1 [1.] (shape [1], float32, cpu:0)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

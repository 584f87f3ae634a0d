package array

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestPublicValuesStay(t *testing.T) {
	if got := []DType{Bool, Uint8, Int32, Int64, Float32, Float64}; !slices.Equal(got, []DType{1, 2, 3, 4, 5, 6}) {
		t.Errorf("got %d", got)
	}
}

func TestEveryRowIsWhole(t *testing.T) {
	for i, row := range dtypes {
		d := DType(i)
		if row.size == 0 && !d.Valid() {
			continue
		}
		for naming := range numNamings {
			if name := d.Name(naming); name != "" && naming.DType(name) != d {
				t.Errorf("%v shares the name %q with %v", d, name, naming.DType(name))
			}
		}
		if !d.LoadsAs().Valid() || d.LoadsAs().Holds(d) == (d == Uint64) {
			t.Errorf("%v loads as %v", d, d.LoadsAs())
		}
		listed := func(list string) bool {
			return slices.Contains(strings.Fields(strings.ReplaceAll(list, ",", "")), d.String())
		}
		if listed(Names) != d.Valid() || listed(FloatNames) != (d.Valid() && d.IsFloat()) {
			t.Errorf("Names or FloatNames is wrong about %v", d)
		}
		if d.Valid() {
			element := make([]byte, d.Size())
			IntScalar(1).Put(element, d)
			if got := ViewOf(element, Spec{DType: d}).Scalar(); got.Float() != 1 {
				t.Errorf("1 as %v came back as %v", d, got)
			}
		}
	}
}

// The results are those of torch.promote_types.
func TestPromote(t *testing.T) {
	for _, c := range [][3]DType{
		{0, 0, 0}, {0, Bool, Bool}, {Bool, Uint8, Uint8}, {Uint8, Int32, Int32}, {Int32, Int64, Int64}, {Int64, Float32, Float32},
		{Float32, Float64, Float64}, {Int64, Float16, Float16}, {BFloat16, Float32, Float32}, {Float16, Float64, Float64},
		{Float16, BFloat16, Float32},
	} {
		if a, b := Promote(c[0], c[1]), Promote(c[1], c[0]); a != c[2] || b != c[2] {
			t.Errorf("%v and %v gave %v and %v, want %v", c[0], c[1], a, b, c[2])
		}
	}
}

func TestAFloatOverflowsWhereRoundingDoes(t *testing.T) {
	for d, limit := range map[DType]float64{Float32: 0x1p128 - 0x1p103, Float16: 65520, BFloat16: 0x1p128 - 0x1p119} {
		if d.Has(FloatScalar(-limit)) || !d.Has(FloatScalar(math.Nextafter(limit, 0))) || !d.Has(FloatScalar(math.Inf(1))) || !d.Has(FloatScalar(math.NaN())) {
			t.Errorf("%v does not overflow from %v on", d, limit)
		}
	}
	if !Float64.Has(FloatScalar(math.MaxFloat64)) {
		t.Error("float64 lacks its largest value")
	}
}

func TestEveryBFloat16IsTheUpperHalfOfAFloat32(t *testing.T) {
	patterns, got := make([]uint16, 1<<16), make([]float32, 1<<16)
	for i := range patterns {
		patterns[i] = uint16(i)
	}
	Convert(Reinterpret[byte](got), Float32, Reinterpret[byte](patterns), BFloat16)
	for i, v := range got {
		if want := math.Float32frombits(uint32(i) << 16); math.Float32bits(v) != uint32(i)<<16 && (v == v || want == want) {
			t.Fatalf("%#x gave %v, want %v", i, v, want)
		}
	}
}

func TestConvertRoundsOnceAndFindsTheFirstMisfit(t *testing.T) {
	values, got := make([]uint64, 3000), make([]float32, 3000)
	values[2500], values[2900] = 1<<63+1<<39+1, math.MaxUint64 // float64 would round the first to a tie
	if bad, _ := Convert(Reinterpret[byte](got), Float32, Reinterpret[byte](values), Uint64); bad >= 0 || got[2500] != 0x1p63+0x1p40 {
		t.Errorf("got %d and %v", bad, got[2500])
	}
	if bad, text := Convert(Reinterpret[byte](got), Int32, Reinterpret[byte](values), Uint64); bad != 2500 || text != "9223372586610589697" {
		t.Errorf("got %d and %s", bad, text)
	}
}

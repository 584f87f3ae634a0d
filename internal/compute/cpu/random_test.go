package cpu

import (
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// The known answers published with the algorithm, in Random123's kat_vectors.
func TestPhilox(t *testing.T) {
	for _, c := range []struct {
		stream attr.Stream
		block  uint64
		want   [4]uint32
	}{
		{attr.Stream{}, 0, [4]uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
		{attr.Stream{Seed: 1<<64 - 1, Number: 1<<64 - 1}, 1<<64 - 1, [4]uint32{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
		{attr.Stream{Seed: 0x299f31d0a4093822, Number: 0x0370734413198a2e}, 0x85a308d3243f6a88, [4]uint32{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
	} {
		var got [4]uint32
		if got[0], got[1], got[2], got[3] = vec.PhiloxBlock(c.stream.Seed, c.stream.Number, c.block); got != c.want {
			t.Errorf("%+v: got %x, want %x", c.stream, got, c.want)
		}
	}
}

// A draw is defined by its block alone, however many are computed at once.
func TestDrawsFollowTheirBlocks(t *testing.T) {
	const n = 200_003
	s := attr.Stream{Seed: 7, Number: 1 << 40}
	uniforms, normals := make([]float32, n), make([]float32, n)
	wantUniforms, wantNormals := make([]float32, n), make([]float32, n)
	for i := range uint64(n) {
		var words [4]uint32
		words[0], words[1], words[2], words[3] = vec.PhiloxBlock(s.Seed, s.Number, i/4)
		wantUniforms[i] = float32(words[i%4]>>8) / (1 << 24)
		a, b, c, d := vec.PhiloxBlock(s.Seed, s.Number, i/2)
		var pair [2]float64
		pair[0], pair[1] = boxMuller(uint64(a)<<32|uint64(b), uint64(c)<<32|uint64(d))
		wantNormals[i] = float32(pair[i%2])
	}
	isatest.Each(t, func(t *testing.T) {
		spec := array.Spec{DType: array.Float32, Shape: []int{n}}
		Uniform(nil, array.ViewOf(uniforms, spec), s)
		isatest.Identical(t, "Uniform", uniforms, wantUniforms)
		Normal(nil, array.ViewOf(normals, spec), s)
		isatest.Identical(t, "Normal", normals, wantNormals)
		const skipped = 3
		Dropout(nil, uniforms[:n-skipped], normals, 0.5, s, skipped)
		for i, got := range uniforms[:n-skipped] {
			if want := KeepIf(wantUniforms[skipped+i] >= 0.5, 2*normals[i]); got != want {
				t.Fatalf("Dropout gives element %d as %v, want %v", i, got, want)
			}
		}
	})
}

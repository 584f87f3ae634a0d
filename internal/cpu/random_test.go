package cpu

import "testing"

// The known answers published with the algorithm, in Random123's kat_vectors.
func TestPhilox(t *testing.T) {
	for _, c := range []struct {
		stream Stream
		block  uint64
		want   [4]uint32
	}{
		{Stream{}, 0, [4]uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
		{Stream{1<<64 - 1, 1<<64 - 1}, 1<<64 - 1, [4]uint32{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
		{Stream{0x299f31d0a4093822, 0x0370734413198a2e}, 0x85a308d3243f6a88, [4]uint32{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
	} {
		var got [4]uint32
		if got[0], got[1], got[2], got[3] = c.stream.Block(c.block); got != c.want {
			t.Errorf("%+v: got %x, want %x", c.stream, got, c.want)
		}
	}
}

package vec

import "github.com/gox-notebook/gox/internal/compute/cpu/isa"

// Philox4x32-10 is from Salmon, Moraes, Dror and Shaw, "Parallel random numbers:
// as easy as 1, 2, 3", 2011.
const (
	philoxRounds             = 10
	philoxStep0, philoxStep1 = 0x9e3779b9, 0xbb67ae85
)

// PhiloxBlock returns the 128 random bits that seed gives the counter (i, number).
func PhiloxBlock(seed, number, i uint64) (a, b, c, d uint32) {
	a, b, c, d = uint32(i), uint32(i>>32), uint32(number), uint32(number>>32)
	k0, k1 := uint32(seed), uint32(seed>>32)
	for range philoxRounds {
		p, q := 0xd2511f53*uint64(a), 0xcd9e8d57*uint64(c)
		a, b, c, d = uint32(q>>32)^b^k0, uint32(q), uint32(p>>32)^d^k1, uint32(p)
		k0, k1 = k0+philoxStep0, k1+philoxStep1
	}
	return a, b, c, d
}

// Philox sets first[k] to a<<32 | b, and second[k] to c<<32 | d, of block i+k.
func Philox(first, second []uint64, seed, number, i uint64) {
	second = second[:len(first)]
	for k := range first {
		first[k] = i + uint64(k)
	}
	var keys [philoxRounds][2]uint64
	for round := range uint64(philoxRounds) {
		keys[round] = [2]uint64{seed + round*philoxStep0, seed>>32 + round*philoxStep1}
	}
	n := len(first) &^ (group - 1)
	if !philoxVector(isa.Start(first), isa.Start(second), isa.Start(first), isa.Addr(&number), isa.Addr(&keys), n) {
		n = 0
	}
	for k := n; k < len(first); k++ {
		a, b, c, d := PhiloxBlock(seed, number, first[k])
		first[k], second[k] = uint64(a)<<32|uint64(b), uint64(c)<<32|uint64(d)
	}
}

package cuda

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"
)

// The kernels' own division, at sizes that no test on the double can reach.
func TestDivisors(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		value := max(1, oneOfScale(random, 58))
		d := divisorOf(int(value))
		for _, n := range []int64{0, value - 1, value, oneOfScale(random, 62), math.MaxInt64, math.MaxInt64/value*value - 1} {
			high, _ := bits.Mul64(uint64(n), d.magic)
			if got := int64((high + uint64(n)) >> d.shift); got != n/value {
				t.Fatalf("%d / %d: got %d", n, value, got)
			}
		}

		value = max(1, oneOfScale(random, 30))
		small := smallDivisorOf(int(value))
		for _, n := range []int64{0, value - 1, value, oneOfScale(random, 30), math.MaxInt32, math.MaxInt32/value*value - 1} {
			high, _ := bits.Mul32(uint32(n), small.magic)
			if got := int64((high + uint32(n)) >> small.shift); got != n/value {
				t.Fatalf("%d / %d in 32 bits: got %d", n, value, got)
			}
		}
	}
}

// oneOfScale returns a number of any size up to 2^most, often beside a power of two.
func oneOfScale(random *rand.Rand, most int) int64 {
	power := int64(1) << random.IntN(most+1)
	return []int64{power - 1, power, power/2 + 1, random.Int64N(power)}[random.IntN(4)]
}

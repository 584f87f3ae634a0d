package profile

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestALongRunKeepsItsExtremesInBoundedMemory(t *testing.T) {
	var m Memory
	random, live := rand.New(rand.NewPCG(1, 2)), int64(0)
	for i := range 300_000 {
		if live = 1000 + random.Int64N(1000); i == 1234 {
			live = 5000
		}
		at := time.Duration(i / 3 * 7)
		m.add(Stretch{at, at, live, live, live})
	}
	highest := m.Stretches[0]
	for _, s := range m.Stretches {
		if s.High > highest.High {
			highest = s
		}
	}
	if n := len(m.Stretches); n > mostStretches || n < mostStretches/4 || m.Stretches[n-1].Last != live {
		t.Errorf("got %d stretches that end at %d, want about %d that end at %d", n, m.Stretches[n-1].Last, mostStretches, live)
	}
	if at := time.Duration(1234 / 3 * 7); highest.High != 5000 || highest.Start > at || highest.End < at {
		t.Errorf("the highest is %+v, want 5000 at %v", highest, at)
	}
}

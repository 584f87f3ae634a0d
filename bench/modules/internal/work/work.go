// Package work is plain Go of several kinds, to be timed in a session and in a program.
package work

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Report prints each workload's name and its least time, in seconds.
func Report() {
	for _, w := range []struct {
		name string
		run  func() int
	}{{"arithmetic", arithmetic}, {"globals", globals}, {"maps", words}, {"pointers", tree}, {"library", library}} {
		least := time.Hour
		for range 7 {
			start := time.Now()
			w.run()
			least = min(least, time.Since(start))
		}
		fmt.Println(w.name, least.Seconds())
	}
}

func arithmetic() (inside int) {
	for y := -1.0; y < 1; y += 0.004 {
		for x := -2.0; x < 1; x += 0.004 {
			a, b, n := 0.0, 0.0, 0
			for ; n < 100 && a*a+b*b < 4; n++ {
				a, b = a*a-b*b+x, 2*a*b+y
			}
			inside += n / 100
		}
	}
	return inside
}

var (
	state  uint64 = 1
	counts [256]int
)

//go:noinline
func next() uint64 {
	state ^= state << 13
	state ^= state >> 7
	state ^= state << 17
	return state
}

// globals is what position-independent code is worst at.
func globals() int {
	for range 20_000_000 {
		counts[next()>>56]++
	}
	return counts[0]
}

func words() int {
	seen := map[string]int{}
	for i := range 1_000_000 {
		seen[strconv.Itoa(i%5000)]++
	}
	return len(seen)
}

type node struct{ left, right *node }

func grow(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{grow(depth - 1), grow(depth - 1)}
}

func (n *node) size() int {
	if n == nil {
		return 0
	}
	return 1 + n.left.size() + n.right.size()
}

func tree() (total int) {
	for range 100 {
		total += grow(14).size()
	}
	return total
}

func library() int {
	lines := make([]string, 100_000)
	for i := range lines {
		lines[i] = fmt.Sprintf("%x", sha256.Sum256([]byte(strconv.Itoa(i))))
	}
	slices.Sort(lines)
	return strings.Count(strings.Join(lines, " "), "abc")
}

package pool

// minHeadroom is how far the pool may always exceed the most that has been live.
const minHeadroom = 2 * smallSegment

// A ceiling is the size past which a pool should hand back cached memory before
// it grows. It starts afresh when the cache is emptied.
type ceiling struct {
	// highWater is the highest live. Unlike the peak, it is not reset for each cell.
	highWater int64
	// A loop whose sizes repeat, but do not pack under the ceiling, would trade the
	// same memory with the system at every step. Such a loop gets what it needs.
	granted int64
	recent  uint64     // a hash of the last 64 requests, which marks a point in such a loop
	overran [32]uint64 // the latest points that went over
	next    int
}

func (c *ceiling) note(request int64) {
	c.recent = c.recent<<1 + (uint64(request)*0x9e3779b97f4a7c15)>>32
}

// before returns the ceiling for a request that would take the pool to grown bytes, or
// with a segment of the preferred size to roomy. It reports whether a loop is granted grown.
func (c *ceiling) before(request, live, grown, roomy int64) (ceiling int64, looping bool) {
	needed := max(c.highWater, live+request)
	usual := needed + max(needed/4, minHeadroom)
	if roomy > max(usual, c.granted) {
		repeats := 0
		for _, earlier := range c.overran {
			if earlier == c.recent {
				repeats++
			}
		}
		// Random sizes can come round once by chance.
		if looping = repeats >= 2 && grown <= 2*usual; looping {
			c.granted = max(c.granted, grown)
		}
		c.overran[c.next], c.next = c.recent, (c.next+1)%len(c.overran)
	}
	return max(usual, c.granted), looping
}

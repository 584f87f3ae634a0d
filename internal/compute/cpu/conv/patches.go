package conv

import (
	"github.com/gox-notebook/gox/internal/compute/cpu/gemm"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// far is a coordinate that no tap brings back into an image, and that leaves
// room in an int32, if both sweeps fit.
const far = -1 << 30

func fitsLanes(s *window.Sweep) bool {
	reach := float64(s.Positions)*float64(s.Stride) + float64(s.Taps)*float64(max(s.Step, -s.Step))
	return s.Size > 0 && reach+float64(s.Size)+float64(max(s.Origin, -s.Origin)) < -far
}

// patches is the patch matrix of a batch of images. Its rows go through channels,
// then the taps of h, then those of w; its columns through images, then the
// positions of h, then those of w.
type patches[T vec.Float] struct {
	data             []T
	images, channels int
	h, w             window.Sweep
}

func (p *patches[T]) taps() int    { return p.h.Taps * p.w.Taps }
func (p *patches[T]) plane() int   { return p.h.Positions * p.w.Positions }
func (p *patches[T]) columns() int { return p.images * p.plane() }

// A cursor is a column of the patch matrix.
type cursor struct{ image, row, col int }

func (p *patches[T]) cursor(column int) cursor {
	rows := column / p.w.Positions
	return cursor{rows / p.h.Positions, rows % p.h.Positions, column % p.w.Positions}
}

// advance moves c on by n columns, to the end of its row at most.
func (p *patches[T]) advance(c *cursor, n int) {
	if c.col += n; c.col == p.w.Positions {
		c.col = 0
		if c.row++; c.row == p.h.Positions {
			c.image, c.row = c.image+1, 0
		}
	}
}

// corner returns where the first tap falls at c: its coordinates, and its index
// in the first channel, which means nothing unless they are inside the image.
func (p *patches[T]) corner(c cursor) (row, col, index int) {
	row, col = p.h.Origin+c.row*p.h.Stride, p.w.Origin+c.col*p.w.Stride
	return row, col, (c.image*p.channels*p.h.Size+row)*p.w.Size + col
}

// A tap stands for the rows of a block that differ only in their channel. Its
// layout, and that of lanes, is known to the assembly.
type tap struct {
	row, col int32 // from the corner
	offset   int64 // in bytes from the corner, in the first of its channels
	channels int64
}

// lanes describes a panel's columns in 4-byte words, two to a float64.
type lanes struct {
	rows, cols [16]int32 // of the corner
	// From the first lane's corner, less pitch times the lane's number. Lanes with
	// the same offset are a run, which one masked load fetches.
	offsets [16]int32
}

// maxRuns is where a gather becomes cheaper than a pass for each run.
const maxRuns = 5

// fill copies depth×cols elements of the patch matrix, from (first, column) on, to
// dst. Depth is at most gemm.MaxDepth. It may write the rest of the last panel.
func (p *patches[T]) fill(dst gemm.Panels[T], first, depth, column, cols int) {
	width := gemm.PanelWidth[T]()
	_ = dst.Data[(ceilDiv(cols, width)-1)*dst.PanelStride+(depth-1)*dst.RowStride+width-1]
	vector := isa.AVX2 && fitsLanes(&p.h) && fitsLanes(&p.w)
	var buffer [gemm.MaxDepth]tap
	taps := buffer[:min(depth, p.taps())]
	for i := range taps {
		channel, row, col := p.locate(first + i)
		offset := ((channel*p.h.Size+row)*p.w.Size + col) * isa.Size[T]()
		taps[i] = tap{int32(row), int32(col), int64(offset), int64(ceilDiv(depth-i, p.taps()))}
	}
	c := p.cursor(column)
	for j := 0; j < cols; j += width {
		panel, n, start := dst.Data[j/width*dst.PanelStride:], min(width, cols-j), c
		if !vector || !p.vectorPanel(panel, dst.RowStride, taps, &c, n) {
			c = start
			p.portablePanel(panel, dst.RowStride, first, depth, &c, n)
		}
	}
}

// locate returns the channel of a row of the patch matrix, and how far its tap is
// from the corner.
func (p *patches[T]) locate(k int) (channel, row, col int) {
	rows := k / p.w.Taps
	return rows / p.h.Taps, rows % p.h.Taps * p.h.Step, k % p.w.Taps * p.w.Step
}

// vectorPanel fills n columns and moves c past them. It reports false if they
// lie too far apart for the lanes.
func (p *patches[T]) vectorPanel(dst []T, dstStride int, taps []tap, c *cursor, n int) bool {
	size := isa.Size[T]()
	words, stride, pitch := size/4, p.w.Stride, 0
	if stride*words <= 2 {
		pitch = stride
	}
	var (
		l        lanes
		runs     [16]int32
		runCount int
	)
	_, _, base := p.corner(*c)
	for lane := 0; lane < n*words; {
		row, col, index := p.corner(*c)
		count := min(n-lane/words, p.w.Positions-c.col)
		offset := (index - base) * words
		if max(offset, -offset)+count*stride*words >= -far {
			return false
		}
		if run := int32(offset - pitch*lane); runCount == 0 || run != runs[runCount-1] {
			runs[runCount] = run
			runCount++
		}
		for range count {
			for word := range words {
				l.rows[lane], l.cols[lane], l.offsets[lane] = int32(row), int32(col), int32(offset+word-pitch*lane)
				lane++
			}
			col, offset = col+stride, offset+stride*words
		}
		p.advance(c, count)
	}
	for lane := n * words; lane < len(l.rows); lane++ {
		l.rows[lane] = far
	}
	if pitch == 0 || runCount > maxRuns {
		for lane := range l.offsets {
			l.offsets[lane] += int32(pitch * lane)
		}
		pitch, runCount = 0, 1 // the first run's offset is always 0
	}
	for i, run := range runs[:runCount] {
		patchesAVX2(isa.Start(dst), dstStride*size, p.taps()*dstStride*size,
			isa.Start(p.data), base*size+int(run)*4, p.h.Size*p.w.Size*size,
			isa.Addr(&l), isa.Addr(&taps[0]), len(taps), pitch, int32(p.h.Size-1), int32(p.w.Size-1), run, i > 0)
	}
	return true
}

func (p *patches[T]) portablePanel(dst []T, dstStride, first, depth int, c *cursor, n int) {
	var rows, cols, indexes [16]int
	for lane := range n {
		rows[lane], cols[lane], indexes[lane] = p.corner(*c)
		p.advance(c, 1)
	}
	height, width := p.h.Size, p.w.Size
	for k := range depth {
		channel, row, col := p.locate(first + k)
		offset, out := (channel*height+row)*width+col, dst[k*dstStride:][:n]
		for lane := range out {
			if uint(rows[lane]+row) < uint(height) && uint(cols[lane]+col) < uint(width) {
				out[lane] = p.data[indexes[lane]+offset]
			} else {
				out[lane] = 0
			}
		}
	}
}

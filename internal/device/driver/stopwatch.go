package driver

import "time"

// A Stopwatch times work on the card, by events in its queue. It is for one goroutine at a time.
type Stopwatch struct {
	gpu *GPU
	// events has the end of the last lap that was read, then the start and end of each later one, then spares.
	events []event
	used   int
}

// A Lap is how long some work took, and how long after the last lap it began.
type Lap struct{ Gap, Length time.Duration }

// NewStopwatch returns one that must be closed.
func (g *GPU) NewStopwatch() *Stopwatch { return &Stopwatch{gpu: g} }

// Lap times what queue queues. It counts no lap if that panics, or after an error.
func (w *Stopwatch) Lap(queue func()) error {
	if w.used == 0 {
		if err := w.mark(0); err != nil {
			return err
		}
		w.used = 1
	}
	if err := w.mark(w.used); err != nil {
		return err
	}
	queue()
	if err := w.mark(w.used + 1); err != nil {
		return err
	}
	w.used += 2
	return nil
}

func (w *Stopwatch) mark(i int) error {
	if i == len(w.events) {
		e, err := w.gpu.makeTimedEvent()
		if err != nil {
			return err
		}
		w.events = append(w.events, e)
	}
	return w.gpu.record(w.events[i])
}

// Read waits for the laps since the last Read, and returns them.
func (w *Stopwatch) Read() (laps []Lap, err error) {
	if w.used < 3 {
		return nil, nil
	}
	marks := w.events[:w.used]
	last := len(marks) - 1
	defer func() { marks[0], marks[last], w.used = marks[last], marks[0], 1 }()
	if err := w.gpu.await(marks[last]); err != nil {
		return nil, err
	}
	for i := 1; i < last; i += 2 {
		var lap Lap
		if lap.Gap, err = w.gpu.elapsed(marks[i-1], marks[i]); err == nil {
			lap.Length, err = w.gpu.elapsed(marks[i], marks[i+1])
		}
		if err != nil {
			return laps, err
		}
		laps = append(laps, lap)
	}
	return laps, nil
}

// Close gives the events back.
func (w *Stopwatch) Close() {
	for _, e := range w.events {
		w.gpu.destroyEvent(e)
	}
	*w = Stopwatch{gpu: w.gpu}
}

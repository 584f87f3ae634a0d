package window

// A Sweep is a correlation along one axis. At position p, tap t reads coordinate
// Origin + p*Stride + t*Step, or zero if that is outside [0, Size).
type Sweep struct{ Size, Positions, Stride, Taps, Origin, Step int }

// Sweep returns that of the forward pass.
func (a *Axis) Sweep() Sweep {
	return Sweep{Size: a.Size, Positions: a.Out(), Stride: a.Stride, Taps: a.Kernel, Origin: -a.Padding, Step: a.Dilation}
}

// A Phase is the input coordinates along an axis that leave the same remainder
// by the stride. The same taps reach all of them, so their gradient is a
// correlation of the output's with stride 1: no zeros are multiplied, and no two
// tasks add to one element.
type Phase struct {
	Sweep                     // over the output's gradient
	Start                 int // the first input coordinate
	FirstTap, TapInterval int // of the kernel
}

// Phases returns those that some tap reaches, and whether that is all of them.
func (a *Axis) Phases() (reached []Phase, all bool) {
	common := a.Stride
	for rest := a.Dilation; rest != 0; {
		common, rest = rest, common%rest
	}
	interval := a.Stride / common
	for t := range min(interval, a.Kernel) {
		start := ((t*a.Dilation-a.Padding)%a.Stride + a.Stride) % a.Stride
		if start < a.Size {
			reached = append(reached, Phase{Start: start, FirstTap: t, TapInterval: interval, Sweep: Sweep{
				Size: a.Out(), Positions: ceilDiv(a.Size-start, a.Stride), Stride: 1, Taps: ceilDiv(a.Kernel-t, interval),
				Origin: (start + a.Padding - t*a.Dilation) / a.Stride, Step: -a.Dilation / common,
			}})
		}
	}
	return reached, len(reached) == min(a.Stride, a.Size)
}

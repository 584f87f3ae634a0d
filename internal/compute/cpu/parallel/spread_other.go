//go:build !linux

package parallel

// Other systems place the threads unaided.
type seat struct{}

var callerSeat seat

func (*seat) look() bool { return false }
func (*worker) spread()  {}

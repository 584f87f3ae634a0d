package stdio

import (
	"os"
	"reflect"
	"sync/atomic"
	"time"
	"unsafe"
)

func newInputPipe() (r, w *os.File, err error) { return os.Pipe() }

// readLocked is the bit of internal/poll's fdMutex that a Read holds.
const readLocked = 1 << 1

// readerIsBlocked reports whether a goroutine waits in r.Read. Pipes are outside Go's
// poller here, and a read that is being satisfied holds the lock too, so the
// lock must be seen held many times in a row.
func readerIsBlocked(r *os.File) bool {
	field := reflect.ValueOf(r).Elem().FieldByName("pfd").FieldByName("fdmu").FieldByName("state")
	state := (*uint64)(unsafe.Pointer(field.UnsafeAddr()))
	for range 20 {
		if atomic.LoadUint64(state)&readLocked == 0 {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}

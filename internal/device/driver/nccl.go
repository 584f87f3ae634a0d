package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
)

// A CommID is an ncclUniqueId, by which the ranks find each other.
type CommID [128]byte

// A CommKind is one of NCCL's calls. nccl_calls.h has the same list.
type CommKind int32

// The first three are ncclAllReduce.
const (
	CommSum CommKind = iota
	CommMax
	CommAverage
	CommBroadcast
	CommSend
	CommReceive
)

// A CommType is an ncclDataType_t.
type CommType int32

// The types that tensors have.
const (
	CommUint8    CommType = 1
	CommInt32    CommType = 2
	CommInt64    CommType = 4
	CommFloat16  CommType = 6
	CommFloat32  CommType = 7
	CommFloat64  CommType = 8
	CommBFloat16 CommType = 9
)

// A CommStep is a call on Count elements, in place.
type CommStep struct {
	Kind  CommKind
	Type  CommType
	At    Ptr
	Count int
	Peer  int // or the root
}

// minNCCL is 2.10, which brought averages and bfloat16.
const minNCCL = 21000

// NCCLLibrary loads NCCL, and returns the name that it was found by, or why it is not used.
var NCCLLibrary = sync.OnceValues(func() (string, error) {
	names := candidates("libnccl.so.2")
	switch chosen := os.Getenv("GOX_NCCL"); chosen {
	case "off":
		return "", errors.New("GOX_NCCL is off")
	case "":
	default:
		names = []string{chosen}
	}
	var reasons []string
	for _, name := range names {
		version, err := loadNCCL(name)
		if err == nil && version >= minNCCL {
			return name, nil
		}
		reasons = append(reasons, cmp.Or(err, fmt.Errorf("%s is older than 2.10", name)).Error())
	}
	return "", errors.New(strings.Join(reasons, "; "))
})

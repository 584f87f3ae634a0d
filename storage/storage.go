// Package storage has the devices that hold tensor data, and their ledgers.
//
// Data lives in pools outside the Go heap. A buffer returns to its pool when the
// last tensor on it is freed, or is found unreachable by a sweep. A sweep runs
// when live bytes have grown by much, before any allocation fails, and in
// Collect. The pool keeps such memory for reuse until EmptyCache.
//
// A device reads GOX_CPU_MEM_POOL_TYPE, GOX_CPU_MEM_LIMIT and the other variables
// listed in docs/memory.md when it is first used. While one has a bad value,
// making a tensor there panics with an error that names the valid ones.
//
// On every device, Pool = Live + Slack + Cached at all times. Everything here is
// safe from any goroutine.
package storage

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A Device is one pool of memory. Each has a single *Device, so they can be
// compared with ==.
type Device pool.Device

// CPU returns a pool in host memory. CPU(0) is the usual one; CPU(1) and up are
// further pools, each with its own ledger and limit. It panics unless the index
// is from 0 to 1023.
func CPU(index int) *Device { return (*Device)(errs.Must(pool.CPU(index))) }

// GPU returns a graphics card, numbered as CUDA_VISIBLE_DEVICES says. The first call
// loads NVIDIA's driver. It panics, with the reason, if there is no such card or the
// program was built without GPU support; tensor.Try returns that as an error.
func GPU(index int) *Device { return (*Device)(errs.Must(pool.GPU(index))) }

// Devices returns CPU(0) and every other device that has been asked for.
func Devices() []*Device {
	return lists.Map(pool.Devices(), func(d *pool.Device) *Device { return (*Device)(d) })
}

// SetDefault chooses where new tensors are made, for the whole process, as the
// magic %device does. Nil means CPU(0).
func SetDefault(d *Device) { pool.SetDefault((*pool.Device)(d)) }

// Collect releases the buffers that only unreachable tensors hold, and returns
// when it has. They become cached.
func Collect() { pool.Collect() }

// String returns a name such as "cpu:0".
func (d *Device) String() string { return (*pool.Device)(d).String() }

// Stats returns the device's figures. They are of one instant, apart from those
// that come from the system.
func (d *Device) Stats() Stats { return Stats((*pool.Device)(d).Stats()) }

// SetLimit caps the pool at the given bytes. Zero restores the default, which is
// what the machine, its container or the card can really give; no limit goes beyond that.
// Buffers that are already live stay so, even if they exceed the new limit.
func (d *Device) SetLimit(bytes int64) { (*pool.Device)(d).SetLimit(bytes) }

// A PoolType is a way of placing buffers and of keeping freed memory.
type PoolType string

// The pool types. All but BestFit follow MXNet's rules.
const (
	BestFit  PoolType = "bestfit"  // the default: splits and merges blocks, and stays near the peak of live
	Naive    PoolType = "naive"    // reuses a block only for the same size, rounded to pages
	Round    PoolType = "round"    // the same, with sizes rounded to powers of two up to 16 MiB
	Unpooled PoolType = "unpooled" // caches nothing
)

// PoolType returns the type of pool that places new buffers.
func (d *Device) PoolType() PoolType { return PoolType((*pool.Device)(d).PoolType()) }

// SetPoolType changes the type of pool, and empties the cache if that is a change.
// Live buffers stay where they are. It fails for an unknown type, or for one that
// the environment's settings do not suit.
func (d *Device) SetPoolType(t PoolType) error { return (*pool.Device)(d).SetPoolType(string(t)) }

// EmptyCache hands cached memory to the system and returns how many bytes. It
// does not look for unreachable tensors: Collect does.
func (d *Device) EmptyCache() int64 { return (*pool.Device)(d).EmptyCache() }

// Stats are a device's figures, in bytes unless noted.
type Stats struct {
	Live         int64 // asked for by buffers that something holds, workspace included
	Slack        int64 // rounding on top of Live
	Cached       int64 // free in the pool, ready for reuse
	Pool         int64 // taken from the system: Live + Slack + Cached
	Peak         int64 // the highest Live during this cell or, outside gox, ever
	Limit        int64 // the most that Pool may be
	LargestFree  int64 // the largest cached block
	SystemAllocs int64 // how many times memory was taken from the system
	Used         int64 // the system's figure: the process's resident set or, on a GPU, what all processes hold
	Total        int64 // the system's figure: the machine's, the container's or the card's memory
}

// An OutOfMemoryError reports a request that could not be met even after a sweep
// and with the cache emptied. Sizes are in bytes, as of the failure.
type OutOfMemoryError struct {
	Device      string
	Op          string // the op that asked
	Shape       []int  // of the tensor that it was making; nil for workspace
	Requested   int64  // 0 if it was a GPU's driver that needed memory, for itself
	Live        int64
	Cached      int64
	Limit       int64
	LargestFree int64
	Pool        int64
	Used        int64
	Total       int64
	Capped      bool   // Limit comes from SetLimit rather than from the system
	Layer       string // its path in the model, such as "layer1.0.conv1", if known
	AfterLayer  bool   // the op is no part of Layer, which is only the last on the way to it

	// These two are set only in a gox session, which knows the variables.
	Holders []Holder // the largest first; the last may stand for all the rest
	Advice  string   // a next step
}

// A Holder is a variable that keeps memory live or, in brackets, the line that
// allocated memory which no variable reaches.
type Holder = struct {
	Name   string
	Bytes  int64
	Detail string // shape, origin and sharing, for people to read
}

// Error gives the request and the device's figures on one line, then a GPU's
// driver's figures, and any holders and advice.
func (e *OutOfMemoryError) Error() string { return (*pool.OutOfMemoryError)(e).Error() }

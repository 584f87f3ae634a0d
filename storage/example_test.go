package storage_test

import (
	"fmt"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func Example() {
	device := storage.CPU(1)
	show := func() {
		s := device.Stats()
		fmt.Println("live", s.Live, "cached", s.Cached, "pool", s.Pool)
	}
	x := tensor.On(device).Ones(4 << 20)
	show()
	x.Free()
	show()
	device.EmptyCache()
	show()
	fmt.Println(storage.Devices())
	// Output:
	// live 16777216 cached 0 pool 16777216
	// live 0 cached 16777216 pool 16777216
	// live 0 cached 0 pool 0
	// [cpu:0 cpu:1]
}

//go:build cuda

package driver

/*
#include "native.h"

static CUmemAllocationProp on(int device) {
  return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

static CUresult granularity(size_t* bytes, int device) {
  int supported = 0;
  CUresult result = cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device);
  CUmemAllocationProp prop = on(device);
  return result || !supported ? result : cuMemGetAllocationGranularity(bytes, &prop, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

static CUresult create(CUmemGenericAllocationHandle* memory, size_t bytes, int device) {
  CUmemAllocationProp prop = on(device);
  return cuMemCreate(memory, bytes, &prop, 0);
}

static CUresult allow(CUdeviceptr at, size_t bytes, int device) {
  CUmemAccessDesc access = {on(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return cuMemSetAccess(at, bytes, &access, 1);
}
*/
import "C"

// granularity is 0 if the card has no virtual memory.
func (g *GPU) granularity() (int64, error) {
	var bytes C.size_t
	err := g.aside("asking for the size of a page", func() C.CUresult { return C.granularity(&bytes, C.int(g.index)) })
	return int64(bytes), err
}

func (g *GPU) reserveAddresses(bytes, alignment int64) (Ptr, error) {
	var at C.CUdeviceptr
	err := g.aside("reserving addresses", func() C.CUresult { return C.cuMemAddressReserve(&at, C.size_t(bytes), C.size_t(alignment), 0, 0) })
	return Ptr(at), err
}

func (g *GPU) freeAddresses(at Ptr, bytes int64) error {
	return g.aside("freeing addresses", func() C.CUresult { return C.cuMemAddressFree(C.CUdeviceptr(at), C.size_t(bytes)) })
}

func (g *GPU) createMemory(bytes int64) (uint64, error) {
	var memory C.CUmemGenericAllocationHandle
	err := g.aside("allocating a page", func() C.CUresult { return C.create(&memory, C.size_t(bytes), C.int(g.index)) })
	return uint64(memory), err
}

func (g *GPU) releaseMemory(memory uint64) error {
	return g.aside("freeing a page", func() C.CUresult { return C.cuMemRelease(C.CUmemGenericAllocationHandle(memory)) })
}

func (g *GPU) mapMemory(at Ptr, bytes int64, memory uint64) error {
	return g.aside("mapping a page", func() C.CUresult {
		return C.cuMemMap(C.CUdeviceptr(at), C.size_t(bytes), 0, C.CUmemGenericAllocationHandle(memory), 0)
	})
}

func (g *GPU) unmapMemory(at Ptr, bytes int64) error {
	return g.aside("unmapping a page", func() C.CUresult { return C.cuMemUnmap(C.CUdeviceptr(at), C.size_t(bytes)) })
}

// allow lets the GPU with that index read and write mapped pages.
func (g *GPU) allow(at Ptr, bytes int64, index int) error {
	return g.aside("giving access to pages", func() C.CUresult { return C.allow(C.CUdeviceptr(at), C.size_t(bytes), C.int(index)) })
}

// share lets another GPU reach the pages, now and later. Peer access between contexts
// covers only what Alloc gives. p may be nil.
func (p *Pages) share(with *GPU) error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.arenas {
		start := 0
		for i := range len(a) + 1 {
			if i < len(a) && a[i].inUse {
				continue
			}
			if i > start {
				if err := p.gpu.allow(a[start].at, int64(i-start)*p.Size, with.index); err != nil {
					return err
				}
			}
			start = i + 1
		}
	}
	p.users = append(p.users, with.index)
	return nil
}

// Device memory. An address lies in a range that is never mapped; the bytes are at
// the same offset in a second range, with a gap after each allocation.

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <map>

#include "double.h"

namespace {

constexpr size_t span = size_t(64) << 30, host_page = 4096, device_page = 2 << 20;
constexpr size_t spoiled_bytes = 16 << 20;  // of an allocation; more would be slow

struct Allocation {
  CUcontext context;  // null for addresses alone
  size_t size;
};

auto& allocations = *new std::map<size_t, Allocation>;  // by offset
size_t next_offset;

struct Pinned {
  size_t size;
  uint64_t serial;  // since the address may be used again
};

auto& pinned = *new std::map<uint64_t, Pinned>;
uint64_t last_serial;

// pinned_serial is 0 unless all of a range is in one allocation of pinned memory.
uint64_t pinned_serial(uint64_t address, size_t bytes) {
  auto after = pinned.upper_bound(address);
  return after != pinned.begin() && (--after, address + bytes <= after->first + after->second.size) ? after->second.serial : 0;
}

char* reserve(void* hint) {
  return (char*)mmap(hint, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

// Pointers among a kernel's arguments are known by their value, so this is a range
// in which no size, stride or pair of them is likely to fall.
const uint64_t addresses = (uint64_t)reserve((void*)0x6d3b00000000);
char* const contents = reserve(nullptr);

size_t round_up(size_t n, size_t multiple) { return (n + multiple - 1) / multiple * multiple; }
size_t footprint(size_t size) { return round_up(size, size > device_page / 2 ? device_page : 512); }
size_t extent(size_t size) { return round_up(size, host_page) + host_page; }

size_t free_bytes(CUcontext context) {
  return capacity() - std::min(capacity(), context->used + context->used_by_others);
}

// copy queues a copy. A null context stands for the host.
CUresult copy(CUcontext to_context, CUdeviceptr to, CUcontext from_context, CUdeviceptr from, size_t bytes, CUstream stream) {
  auto find = [bytes](CUcontext context, CUdeviceptr address) {
    return context ? locate(context, address, bytes) : is_device_address(address) ? nullptr : (char*)address;
  };
  if (!find(to_context, to) || !find(from_context, from))
    return refuse(CUDA_ERROR_INVALID_VALUE, "a copy of %zu bytes from %#llx to %#llx is out of bounds", bytes, from, to);
  if (to < from + bytes && from < to + bytes) return refuse(CUDA_ERROR_INVALID_VALUE, "a copy overlaps itself");
  Counter counter = !from_context ? uploaded : !to_context ? downloaded : copies;
  uint64_t host = counter == uploaded ? from : to, serial = counter == copies ? 0 : pinned_serial(host, bytes);
  if (counter != copies && !serial) {
    if (pinned_serial(host, 1)) return refuse(CUDA_ERROR_INVALID_VALUE, "a copy runs past the end of pinned memory");
    if (CUresult result = forbid_in_capture(stream, "a copy of pageable memory")) return result;
  }
  return enqueue(stream, [=] {
    if (serial && pinned_serial(host, bytes) != serial) return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "pinned memory was freed under a queued copy");
    char *target = find(to_context, to), *source = find(from_context, from);
    if (!target || !source) return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed under a queued copy");
    memcpy(target, source, bytes);
    return CUDA_SUCCESS;
  }, counter, counter == copies ? 1 : bytes);
}

}  // namespace

size_t capacity() {
  static size_t bytes = size_t(setting("GOX_DOUBLE_MIB", 1024)) << 20;
  return bytes;
}

bool charge(CUcontext context, size_t bytes) {
  if (bytes > free_bytes(context)) return false;
  context->used += bytes;
  return true;
}

bool is_device_address(uint64_t value) { return value - addresses < span; }

char* locate(CUcontext context, CUdeviceptr address, size_t bytes) {
  size_t offset = address - addresses;
  auto after = allocations.upper_bound(offset);
  if (offset >= span || after == allocations.begin()) return nullptr;
  auto& [start, allocation] = *--after;
  if (!allocation.context) return is_mapped(context, context, address, bytes) ? contents + offset : nullptr;
  return allocation.context == context && offset + bytes <= start + allocation.size ? contents + offset : nullptr;
}

// This moves on through the span, so that a freed address stays stale for long.
CUdeviceptr take_addresses(size_t bytes, size_t alignment) {
  for (int laps = 0; laps < 2;) {
    size_t offset = round_up(addresses + next_offset, std::max(alignment, host_page)) - addresses;
    auto after = allocations.lower_bound(next_offset);
    if (offset + extent(bytes) > span) {
      next_offset = 0, laps++;
    } else if (after != allocations.end() && offset + extent(bytes) > after->first) {
      next_offset = after->first + extent(after->second.size);
    } else {
      next_offset = offset + extent(bytes);
      allocations[offset] = {nullptr, bytes};
      return addresses + offset;
    }
  }
  return 0;
}

void give_addresses(CUdeviceptr address) { allocations.erase(address - addresses); }

void open_contents(CUdeviceptr address, size_t bytes, size_t offset) {
  mprotect(contents + (address - addresses), bytes, PROT_READ | PROT_WRITE);
  if (offset < spoiled_bytes) memset(contents + (address - addresses), 0xff, std::min(bytes, spoiled_bytes - offset));
}

void close_contents(CUdeviceptr address, size_t bytes) {
  mmap(contents + (address - addresses), bytes, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  ENTER(true);
  *free = free_bytes(current), *total = capacity();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  ENTER_UNSAFE();
  if (size == 0) return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
  if (size > capacity() || !charge(current, footprint(size))) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!(*address = take_addresses(size, host_page))) abort();
  allocations[*address - addresses].context = current;
  open_contents(*address, size, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER_UNSAFE();
  auto found = allocations.find(address - addresses);
  if (found == allocations.end() || found->second.context != current)
    return refuse(CUDA_ERROR_INVALID_VALUE, "%#llx is not an allocation of this context", address);
  close_contents(address, found->second.size);
  current->used -= footprint(found->second.size);
  allocations.erase(found);
  return CUDA_SUCCESS;
}

EXPORT long gox_double_pinned() {
  std::lock_guard guard(the_lock);
  long bytes = 0;
  for (auto& [address, each] : pinned) bytes += each.size;
  return bytes;
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned flags) {
  ENTER_UNSAFE();
  if (size == 0 || flags) return refuse(CUDA_ERROR_INVALID_VALUE, "no bytes, or a flag that is not modelled");
  *address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*address == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  pinned[(uint64_t)*address] = {size, ++last_serial};
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
  ENTER_UNSAFE();
  auto found = pinned.find((uint64_t)address);
  if (found == pinned.end()) return refuse(CUDA_ERROR_INVALID_VALUE, "%p is not an allocation of pinned memory", address);
  munmap(address, found->second.size);
  pinned.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  ENTER(true);
  return copy(current, to, nullptr, (CUdeviceptr)from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER(true);
  return copy(nullptr, (CUdeviceptr)to, current, from, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER(true);
  return copy(current, to, current, from, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream stream) {
  ENTER(true);
  if (!to_context || !from_context) return refuse(CUDA_ERROR_INVALID_CONTEXT, "a copy between peers lacks a context");
  // Without peer access the copy goes through the host. With it, pages must be open to the peer.
  if (current->reaches_peer && is_mapped(from_context, from_context, from, bytes) && !is_mapped(from_context, current, from, bytes))
    return current->sticky = refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a peer has no access to the pages at %#llx", from);
  return copy(to_context, to, from_context, from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  ENTER(true);
  if (!locate(current, to, bytes)) return refuse(CUDA_ERROR_INVALID_VALUE, "a fill of %zu bytes at %#llx is out of bounds", bytes, to);
  return enqueue(stream, [=] {
    char* target = locate(stream->context, to, bytes);
    if (!target) return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed under a queued fill");
    memset(target, value, bytes);
    return CUDA_SUCCESS;
  }, copies);
}

// A stand-in for libcuda.so.1, cuBLASLt, cuDNN, NCCL and NVML, for tests. It is built against
// NVIDIA's headers, and runs the kernels' own PTX, translated for the host.
//
// Where the documentation leaves the real driver a choice, this makes the one most
// likely to expose a mistake:
//   - Work stays queued until something waits for it, or the queue is full. That
//     includes copies to and from the host. Freeing memory waits for nothing.
//     So a copy reads its source late, and a query finds unfinished whatever was not waited for.
//   - A device address is not mapped, so the host faults on it. Queued work finds the
//     memory when it runs, and a stale address or another device's is a sticky error.
//   - Fresh memory, shared memory and workspaces hold NaNs.
//   - Threads and blocks run forwards in one launch and backwards in the next.
//
// It says nothing of speed, or of how NVIDIA's assembler and hardware treat the
// PTX. One lock guards all of it.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <deque>
#include <functional>
#include <mutex>

#define EXPORT extern "C" __attribute__((visibility("default")))

struct CUctx_st {
  int retained;
  size_t used;  // by this process
  size_t used_by_others;
  CUresult sticky;
  bool reaches_peer;
};

struct CUstream_st {
  CUcontext context;
  std::deque<std::function<CUresult()>> queue;
  uint64_t done;  // how many items have left the queue
};

// The fields of gputest.Work, over all devices, and then one that nothing reads.
enum Counter { kernels, graphs, copies, waits, uploaded, downloaded, uncounted };
extern long counters[uncounted + 1];

constexpr int max_devices = 2;
constexpr unsigned first_bus = 0x3b;
extern CUctx_st contexts[max_devices];
extern thread_local CUcontext current;
extern std::recursive_mutex the_lock;

// state.cc

long setting(const char* variable, long otherwise);
// refuse reports a misuse on standard error, and returns result.
__attribute__((format(printf, 2, 3))) CUresult refuse(CUresult result, const char* format, ...);
// injected counts a call, and returns the failure that a test has ordered for it, or 0.
int injected(const char* call);
// is_wrong reports whether GOX_DOUBLE_WRONG names a kernel or a call, which then gives wrong results and no error.
bool is_wrong(const char* name);
bool can_reach(int device, int peer);
CUresult admit(const char* call, bool needs_context);

// ENTER opens each function of the driver.
#define ENTER(needs_context)       \
  std::lock_guard guard(the_lock); \
  if (CUresult result = admit(__func__, needs_context)) return result

// memory.cc

size_t capacity();
// charge takes memory from a device without giving it an address.
bool charge(CUcontext context, size_t bytes);
bool is_device_address(uint64_t value);
// locate returns where a range of a context's memory really is, or null.
char* locate(CUcontext context, CUdeviceptr address, size_t bytes);
// take_addresses returns 0 if there are not so many left.
CUdeviceptr take_addresses(size_t bytes, size_t alignment);
void give_addresses(CUdeviceptr address);
// open_contents puts fresh memory behind a range, which lies so far into what was asked for.
void open_contents(CUdeviceptr address, size_t bytes, size_t offset);
void close_contents(CUdeviceptr address, size_t bytes);

// graphs.cc

// capture takes the work if the stream is in capture, and then sets result.
bool capture(CUstream stream, std::function<CUresult()>& work, Counter kind, CUresult* result);
// forbid_in_capture fails, and invalidates the capture, if the stream is in one.
CUresult forbid_in_capture(CUstream stream, const char* what);
// forbid_beside_capture does the same for a call that cuda.h counts as potentially unsafe, by each capture's mode.
CUresult forbid_beside_capture(const char* call);

// ENTER_UNSAFE opens such a call.
#define ENTER_UNSAFE() \
  ENTER(true);         \
  if (CUresult result = forbid_beside_capture(__func__)) return result

// modules.cc

// prepare_launch checks a launch, and copies its arguments into work that can be run again and again.
CUresult prepare_launch(const CUDA_KERNEL_NODE_PARAMS& p, std::function<CUresult()>* work);

// pages.cc

// is_mapped reports whether all of a range is pages of owner's that user may reach.
bool is_mapped(CUcontext owner, CUcontext user, CUdeviceptr address, size_t bytes);

// streams.cc

CUresult check_stream(CUstream stream);
void run_queued(CUstream stream);
// enqueue adds so much to a counter. By default the work is a kernel, which a library's call counts as.
CUresult enqueue(CUstream stream, std::function<CUresult()> work, Counter counter = kernels, long amount = 1);

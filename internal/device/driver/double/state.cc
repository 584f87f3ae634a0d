// Devices, contexts, errors, and the controls that tests use.

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include <algorithm>
#include <map>
#include <string>

#include "double.h"

CUctx_st contexts[max_devices];
long counters[uncounted + 1];
thread_local CUcontext current;
std::recursive_mutex the_lock;

namespace {

constexpr size_t context_bytes = 24 << 20;

struct Call {
  long count, skip, times;
  int result;
};

// Never destroyed: other threads may still be calling as the process exits.
auto& calls = *new std::map<std::string, Call, std::less<>>;
bool initialised;

// call finds a function's record by its name without any version suffix.
Call& call(std::string_view name) {
  name = name.substr(0, name.find("_v"));
  auto found = calls.find(name);
  return found != calls.end() ? found->second : calls[std::string(name)];
}

int device_count() { return setting("GOX_DOUBLE_DEVICES", max_devices); }
bool exists(CUdevice device) { return device >= 0 && device < device_count(); }

// claim models exclusive-process mode, among the processes whose GOX_DOUBLE_EXCLUSIVE
// names the same file.
bool claim() {
  static const char* path = getenv("GOX_DOUBLE_EXCLUSIVE");
  static int file = path ? open(path, O_CREAT | O_RDONLY | O_CLOEXEC, 0666) : -1;
  return !path || flock(file, LOCK_EX | LOCK_NB) == 0;
}

struct {
  CUresult result;
  const char *name, *text;
} const errors[] = {
#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "not initialised"),
    ERROR(DEVICE_UNAVAILABLE, "busy or unavailable"),
    ERROR(NO_DEVICE, "no device"),
    ERROR(INVALID_DEVICE, "invalid device"),
    ERROR(INVALID_CONTEXT, "invalid context"),
    ERROR(INVALID_PTX, "invalid PTX"),
    ERROR(UNSUPPORTED_PTX_VERSION, "unsupported PTX version"),
    ERROR(INVALID_HANDLE, "invalid handle"),
    ERROR(NOT_FOUND, "not found"),
    ERROR(ILLEGAL_ADDRESS, "illegal address"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources for a launch"),
    ERROR(LAUNCH_TIMEOUT, "launch timed out"),
    ERROR(ILLEGAL_INSTRUCTION, "illegal instruction"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(LAUNCH_FAILED, "launch failed"),
    ERROR(NOT_SUPPORTED, "not supported"),
    ERROR(SYSTEM_DRIVER_MISMATCH, "driver mismatch"),
};

}  // namespace

long setting(const char* variable, long otherwise) {
  const char* text = getenv(variable);
  return text ? atol(text) : otherwise;
}

CUresult refuse(CUresult result, const char* format, ...) {
  va_list args;
  va_start(args, format);
  fputs("driver double: ", stderr);
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  va_end(args);
  return result;
}

int injected(const char* name) {
  Call& c = call(name);
  c.count++;
  if (c.times == 0 || c.skip-- > 0) return 0;
  c.times--;
  return c.result;
}

bool is_wrong(const char* name) {
  const char* chosen = getenv("GOX_DOUBLE_WRONG");
  return chosen && strcmp(chosen, name) == 0;
}

bool can_reach(int device, int peer) { return device == 0 && peer == 1; }  // so that both answers are met

CUresult admit(const char* name, bool needs_context) {
  CUresult failure = CUresult(injected(name));
  if (!initialised) return refuse(CUDA_ERROR_NOT_INITIALIZED, "%s before cuInit", name);
  if (!needs_context) return failure;
  if (!current || !current->retained) return refuse(CUDA_ERROR_INVALID_CONTEXT, "%s with no context on this thread", name);
  if (!current->sticky && (failure == CUDA_ERROR_ILLEGAL_ADDRESS || failure == CUDA_ERROR_LAUNCH_FAILED))
    current->sticky = failure;
  return current->sticky ? current->sticky : failure;
}

// The controls, which package doubletest documents.

EXPORT void gox_double_fail(const char* name, long skip, long times, int result) {
  std::lock_guard guard(the_lock);
  Call& c = call(name);
  c.skip = skip, c.times = times, c.result = result;
}

EXPORT long gox_double_calls(const char* name) {
  std::lock_guard guard(the_lock);
  return call(name).count;
}

EXPORT void gox_double_counters(long* values) {
  std::lock_guard guard(the_lock);
  std::copy_n(counters, uncounted, values);
}

EXPORT void gox_double_occupy(int device, long bytes) {
  std::lock_guard guard(the_lock);
  contexts[device].used_by_others = bytes;
}

CUresult cuInit(unsigned flags) {
  std::lock_guard guard(the_lock);
  // GOX_DOUBLE_FAIL is "CALL SKIP TIMES RESULT", for a process that a test starts.
  char name[64];
  long skip, times;
  int result;
  if (const char* order = getenv("GOX_DOUBLE_FAIL"); order && sscanf(order, "%63s %ld %ld %d", name, &skip, &times, &result) == 4)
    gox_double_fail(name, skip, times, result);
  contexts[0].used_by_others = setting("GOX_DOUBLE_OTHERS_MIB", 0) << 20;
  if (int failure = injected(__func__)) return CUresult(failure);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  initialised = device_count() > 0 && !(visible && !*visible);
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = setting("GOX_DOUBLE_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = nullptr;
  for (auto& e : errors)
    if (e.result == result) *name = e.name;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  *text = nullptr;
  for (auto& e : errors)
    if (e.result == result) *text = e.text;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER(false);
  *count = device_count();
  return CUDA_SUCCESS;
}

#define ENTER_DEVICE(device) \
  ENTER(false);              \
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER_DEVICE(ordinal);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  ENTER_DEVICE(device);
  snprintf(name, size, "Driver Double");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ENTER_DEVICE(device);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = setting("GOX_DOUBLE_MAJOR", 9); break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 2 + device; break;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: *value = setting("GOX_DOUBLE_VMM", 1) != 0; break;
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d is not modelled", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  ENTER_DEVICE(device);
  snprintf(text, size, "0000:%02X:00.0", first_bus + device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  ENTER_DEVICE(device);
  *bytes = capacity();
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  ENTER_DEVICE(device);
  *can = can_reach(device, peer);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER_DEVICE(device);
  if (!claim()) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  if (!contexts[device].retained && !charge(&contexts[device], context_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  *context = &contexts[device];
  contexts[device].retained++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER_DEVICE(device);
  if (!contexts[device].retained) return refuse(CUDA_ERROR_INVALID_CONTEXT, "a context was released too often");
  if (--contexts[device].retained == 0) contexts[device].used = 0, contexts[device].sticky = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(false);
  if (context && context != &contexts[0] && context != &contexts[1]) return refuse(CUDA_ERROR_INVALID_CONTEXT, "not a context");
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  ENTER(true);
  if (flags != 0 || peer == current) return refuse(CUDA_ERROR_INVALID_VALUE, "bad request for peer access");
  if (current != &contexts[0]) return refuse(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "this device cannot reach its peer");
  if (current->reaches_peer) return refuse(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access was enabled twice");
  current->reaches_peer = true;
  return CUDA_SUCCESS;
}

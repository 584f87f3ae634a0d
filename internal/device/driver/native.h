// The calls that gorgonia.org/cu lacks, or makes too slowly. Those that return a
// string return why they failed, or NULL.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Hidden, so that no library takes loader.c's functions for the driver's own.
#pragma GCC visibility push(hidden)
#include <cuda.h>

#include "nvml_calls.h"

const char* gox_load(void);
CUresult gox_init(void);
CUresult gox_launch(CUcontext context, CUstream stream, CUfunction function, unsigned blocks, unsigned threads,
                    char* args, size_t size);

// cuBLASLt and cuDNN. The types mirror those of plans.go.

enum { GOX_BLAS, GOX_DNN };
enum { GOX_F32, GOX_F64, GOX_F16, GOX_BF16 };
enum { GOX_DONE, GOX_DECLINED, GOX_STARVED, GOX_FAILED };

typedef struct {
  const char* path;
  size_t version, cuda;
} gox_library;

typedef struct {
  uintptr_t address;  // of a handle or a plan, or 0
  int outcome;
} gox_made;

typedef struct {
  int in, out, m, n, k, batch;
  int64_t leads[3], strides[3];
  bool transpose_a, transpose_b;
} gox_gemm;

typedef struct {
  int element, computed;
  bool channels_last;
  int64_t axes, shapes[3][5], before[3], after[3], stride[3], dilation[3];
} gox_conv;

typedef struct {
  int64_t work_bytes;
  uint32_t alignments[4];
  bool adds, tf32;
} gox_terms;

typedef struct {
  uintptr_t operands[4], work;
  size_t work_bytes;
} gox_call;

typedef struct {
  void* (*resolve)(void* library, gox_library* found);  // returns one of its functions, or NULL if it lacks any
  gox_made (*start)(void);
  int (*run)(void* handle, CUstream stream, void* plan, const gox_call* call);
  void (*forget)(void* plan);
} gox_family;

extern const gox_family gox_blas, gox_dnn;

#define GOX_DECLARE(result, name, parameters) static result(*name) parameters;
#define GOX_RESOLVE(result, name, parameters) \
  if (!(name = (__typeof__(name))dlsym(library, #name))) return NULL;
#define GOX_TRY(call)            \
  do {                           \
    int failure = (call);        \
    if (failure) return failure; \
  } while (0)

// gox_unexplained returns the outcome of a failure that a library gives no cause for.
int gox_unexplained(void);

const char* gox_load_part(const char* name);
const char* gox_load_family(int family, const char* name, gox_library* found);
gox_made gox_start_library(int family, CUcontext context);
gox_made gox_plan_gemm(CUcontext context, uintptr_t handle, gox_gemm g, gox_terms t);
gox_made gox_plan_conv(CUcontext context, uintptr_t handle, gox_conv c, gox_terms t);
int gox_run_plan(int family, CUcontext context, CUstream stream, uintptr_t handle, uintptr_t plan, gox_call call);
void gox_forget_plan(int family, CUcontext context, uintptr_t plan);

typedef struct {
  int kind, element, peer;
  uintptr_t at;
  size_t count;
} gox_step;

const char* gox_load_nccl(const char* name, int* version);
const char* gox_nccl_id(char* id);
const char* gox_nccl_connect(uintptr_t* comm, char* id, int rank, int size);
const char* gox_nccl_queue(uintptr_t comm, CUstream stream, gox_step* steps, int count);
void gox_nccl_close(uintptr_t comm);

const char* gox_load_nvml(const char* name);
// If count comes back larger than it was, the list was too short and has nothing.
const char* gox_nvml_processes(CUdevice device, bool graphics, gox_process* list, unsigned* count);

#pragma GCC visibility pop

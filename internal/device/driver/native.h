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

typedef struct {
  bool is_double, transpose_a, transpose_b;
  int m, n, k, batch, lead_a, lead_b, lead_c;
  long long stride_a, stride_b, stride_c;
  uintptr_t a, b, c, work;
  size_t work_bytes;
} gox_product;

const char* gox_load_blas(const char* name, int* release);
uintptr_t gox_start_blas(CUcontext context, CUstream stream);
int gox_gemm(CUcontext context, CUstream stream, uintptr_t handle, gox_product p);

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

//go:build cuda

#define _GNU_SOURCE
#include <dlfcn.h>

#include "native.h"

static const gox_family* const families[] = {[GOX_BLAS] = &gox_blas, [GOX_DNN] = &gox_dnn};

const char* gox_load_part(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL) ? NULL : dlerror(); }

const char* gox_load_family(int family, const char* name, gox_library* found) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
  void* inside = families[family]->resolve(library, found);
  if (!inside) return dlerror();
  Dl_info info;
  found->path = dladdr(inside, &info) ? info.dli_fname : "";
  return NULL;
}

int gox_unexplained(void) {
  enum { ROOM = 128 << 20 };  // more than a library takes for its handle or for a kernel
  size_t free, total;
  return cuMemGetInfo(&free, &total) != CUDA_SUCCESS ? GOX_FAILED : free < ROOM ? GOX_STARVED : GOX_DECLINED;
}

gox_made gox_start_library(int family, CUcontext context) {
  if (cuCtxSetCurrent(context) != CUDA_SUCCESS) return (gox_made){0, GOX_FAILED};
  return families[family]->start();
}

int gox_run_plan(int family, CUcontext context, CUstream stream, uintptr_t handle, uintptr_t plan, gox_call call) {
  if (cuCtxSetCurrent(context) != CUDA_SUCCESS) return GOX_FAILED;
  return families[family]->run((void*)handle, stream, (void*)plan, &call);
}

void gox_forget_plan(int family, CUcontext context, uintptr_t plan) {
  if (plan && cuCtxSetCurrent(context) == CUDA_SUCCESS) families[family]->forget((void*)plan);
}

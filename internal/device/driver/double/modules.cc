// Modules and launches. The first line of the PTX names the library that it was
// translated to; the rest says what a launch must be like.

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include <string>
#include <vector>

#include "double.h"
#include "threads.h"

struct CUmod_st {
  CUcontext context;
  std::string ptx;
  void* library;
};

struct CUfunc_st {
  CUcontext context;
  std::string name;
  void (*run)(const void*);
  void (*spoil_shared)();
  size_t size;
  unsigned max_threads;
};

namespace {

constexpr size_t module_bytes = 256 << 10, max_parameter_bytes = 4096;

std::string own_folder() {
  Dl_info info;
  dladdr((void*)own_folder, &info);
  std::string path = info.dli_fname;
  return path.substr(0, path.rfind('/') + 1);
}

CUresult run(CUfunction f, std::vector<uint64_t> args, gox_dim grid, gox_dim block) {
  for (uint64_t& word : args) {
    if (!is_device_address(word)) continue;
    char* place = locate(f->context, word, 0);
    if (!place)
      return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "%s was given %#lx, which is freed or on another device", f->name.c_str(), word);
    word = (uint64_t)place;
  }
  static bool backwards;
  injected(f->name.c_str());  // so that tests can count a kernel's runs
  if (is_wrong(f->name.c_str())) return CUDA_SUCCESS;
  f->spoil_shared();
  CUresult result = CUresult(run_grid(f->run, args.data(), grid, block, backwards = !backwards));
  return result ? refuse(result, "%s faulted", f->name.c_str()) : result;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  ENTER_UNSAFE();
  char name[128];
  if (sscanf((const char*)image, "// source %127s", name) != 1) return refuse(CUDA_ERROR_INVALID_PTX, "the PTX does not name its source");
  const char* target = strstr((const char*)image, "\n.target sm_");
  if (int needed; !target || sscanf(target, " .target sm_%d", &needed) != 1 || needed > 10 * setting("GOX_DOUBLE_MAJOR", 9))
    return refuse(CUDA_ERROR_INVALID_PTX, "%s is for a later card", name);
  dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);  // the kernels need what threads.h declares
  void* library = dlopen((own_folder() + name + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) return refuse(CUDA_ERROR_INVALID_PTX, "%s; is the PTX stale?", dlerror());
  if (!charge(current, module_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  *module = new CUmod_st{current, (const char*)image, library};
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER(true);
  if (module->context != current) return refuse(CUDA_ERROR_INVALID_HANDLE, "the module belongs to another context");
  void* kernel = dlsym(module->library, ("kernel_" + std::string(name)).c_str());
  size_t entry = module->ptx.find(".entry " + std::string(name) + "(");
  if (entry == std::string::npos || !kernel) return refuse(CUDA_ERROR_NOT_FOUND, "there is no kernel %s", name);

  CUfunc_st f{current, name, (void (*)(const void*))kernel, (void (*)())dlsym(module->library, "gox_spoil_shared")};
  std::string header = module->ptx.substr(entry, module->ptx.find('{', entry) - entry);
  const char *size = strchr(header.c_str(), '['), *threads = strstr(header.c_str(), ".maxntid");
  if (!size || !threads || sscanf(size, "[%zu]", &f.size) != 1 || sscanf(threads, ".maxntid %u", &f.max_threads) != 1)
    return refuse(CUDA_ERROR_INVALID_PTX, "%s was not declared with KERNEL", name);
  if (f.size > max_parameter_bytes) return refuse(CUDA_ERROR_INVALID_PTX, "the arguments of %s take %zu bytes", name, f.size);
  *function = new CUfunc_st(f);
  return CUDA_SUCCESS;
}

CUresult prepare_launch(const CUDA_KERNEL_NODE_PARAMS& p, std::function<CUresult()>* work) {
  CUfunction f = p.func;
  unsigned grid_x = p.gridDimX, grid_y = p.gridDimY, grid_z = p.gridDimZ, shared_bytes = p.sharedMemBytes;
  unsigned block_x = p.blockDimX, block_y = p.blockDimY, block_z = p.blockDimZ;
  void **parameters = p.kernelParams, **extra = p.extra;
  const char* name = f->name.c_str();
  if (f->context != current) return refuse(CUDA_ERROR_INVALID_HANDLE, "%s belongs to another context", name);
  if (shared_bytes || !parameters == !extra) return refuse(CUDA_ERROR_INVALID_VALUE, "this way of launching is not modelled");
  if (grid_x - 1 >= 0x7fffffff || grid_y - 1 >= 65535 || grid_z - 1 >= 65535)
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s has a grid of %u by %u by %u", name, grid_x, grid_y, grid_z);
  if (block_x - 1 >= 1024 || block_y - 1 >= 1024 || block_z - 1 >= 64 || block_x * block_y * block_z > std::min(f->max_threads, 1024u))
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s has a block of %u by %u by %u, and a limit of %u", name, block_x, block_y, block_z, f->max_threads);

  const void* buffer = parameters ? *parameters : nullptr;
  size_t size = parameters ? f->size : 0;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *(size_t*)extra[1];
  }
  if (!buffer || size != f->size) return refuse(CUDA_ERROR_INVALID_VALUE, "%s was given %zu bytes of arguments, and takes %zu", name, size, f->size);
  std::vector<uint64_t> args((size + 7) / 8);
  memcpy(args.data(), buffer, size);
  *work = [=, args = std::move(args)] { return run(f, args, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}); };
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters, void** extra) {
  ENTER(true);
  std::function<CUresult()> work;
  CUresult result = prepare_launch({f, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters, extra}, &work);
  return result ? result : enqueue(stream, std::move(work));
}

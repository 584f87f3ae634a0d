//go:build cuda

// A convolution is a graph of one operation. Of the engines that cuDNN's heuristics
// suggest for it, the first that keeps gox's rules and fits the workspace is taken.

#include <dlfcn.h>
#include <stdlib.h>

#include "native.h"

#include "cudnn_calls.h"

GOX_CUDNN_CALLS(GOX_DECLARE)

typedef cudnnBackendDescriptor_t descriptor;

static void* resolve(void* library, gox_library* found) {
  GOX_CUDNN_CALLS(GOX_RESOLVE)
  found->version = cudnnGetVersion(), found->cuda = cudnnGetCudartVersion();
  return cudnnBackendExecute;
}

static int outcome_of(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED || status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED) return GOX_STARVED;
  int category = status / 1000 * 1000;
  return !status ? GOX_DONE : category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM ? GOX_DECLINED : gox_unexplained();
}

static gox_made start(void) {
  cudnnHandle_t handle;
  cudnnStatus_t status = cudnnCreate(&handle);
  return (gox_made){status ? 0 : (uintptr_t)handle, outcome_of(status)};
}

// A plan keeps what it was made from, which cuDNN may still refer to.
enum { TENSORS, WINDOWS = 3, OPERATION, GRAPH, HEURISTIC, CONFIGURATION, ENGINE, EXECUTION, PARTS };
typedef struct {
  descriptor parts[PARTS];
} plan;

// drop destroys a plan's parts from the last down to one.
static void drop(plan* p, int first) {
  for (int i = PARTS - 1; i >= first; i--)
    if (p->parts[i]) cudnnBackendDestroyDescriptor(p->parts[i]), p->parts[i] = NULL;
}

static void forget(void* p) { drop(p, 0), free(p); }

#define SET_ALL(of, attribute, type, count, values) GOX_TRY(cudnnBackendSetAttribute(of, attribute, CUDNN_TYPE_##type, count, values))
#define SET(of, attribute, type, T, value) SET_ALL(of, attribute, type, 1, &(T){value})
#define GET_ALL(of, attribute, type, room, count, values) GOX_TRY(cudnnBackendGetAttribute(of, attribute, CUDNN_TYPE_##type, room, count, values))

static const int64_t ids[] = {'x', 'w', 'y'};
static const int types[] = {[GOX_F32] = CUDNN_DATA_FLOAT, [GOX_F64] = CUDNN_DATA_DOUBLE, [GOX_F16] = CUDNN_DATA_HALF, [GOX_BF16] = CUDNN_DATA_BFLOAT16};

static cudnnStatus_t describe_tensor(descriptor* d, const gox_conv* c, const gox_terms* t, int operand) {
  int64_t rank = c->axes + 2, strides[5], count = 1;
  for (int i = rank - 1; i >= 0; i--) strides[i] = count, count *= c->shapes[operand][i];
  if (c->channels_last && operand == c->computed) {
    for (int i = 2; i < rank; i++) strides[i] *= c->shapes[operand][1];
    strides[1] = 1;
  }
  GOX_TRY(cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, d));
  SET(*d, CUDNN_ATTR_TENSOR_DATA_TYPE, DATA_TYPE, int, types[c->element]);
  SET_ALL(*d, CUDNN_ATTR_TENSOR_DIMENSIONS, INT64, rank, c->shapes[operand]);
  SET_ALL(*d, CUDNN_ATTR_TENSOR_STRIDES, INT64, rank, strides);
  SET(*d, CUDNN_ATTR_TENSOR_UNIQUE_ID, INT64, int64_t, ids[operand]);
  SET(*d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, INT64, int64_t, t->alignments[operand]);
  return cudnnBackendFinalize(*d);
}

// The groups follow from the input's channels and the weight's.
static cudnnStatus_t describe_windows(descriptor* d, const gox_conv* c) {
  GOX_TRY(cudnnBackendCreateDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, d));
  SET(*d, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, DATA_TYPE, int, c->element == GOX_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
  SET(*d, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, int, CUDNN_CROSS_CORRELATION);
  SET(*d, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, c->axes);
  SET_ALL(*d, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, INT64, c->axes, c->before);
  SET_ALL(*d, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, INT64, c->axes, c->after);
  SET_ALL(*d, CUDNN_ATTR_CONVOLUTION_DILATIONS, INT64, c->axes, c->dilation);
  SET_ALL(*d, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, INT64, c->axes, c->stride);
  return cudnnBackendFinalize(*d);
}

// The operation that computes each operand, and its names for its attributes.
static const struct {
  int kind, operands[3], windows, alpha, beta;
} operations[] = {
#define OPERATION(kind, name, x, w, y)                                                                                  \
  {kind, {x, w, y}, CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_ALPHA, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##name##_BETA}
    OPERATION(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, BWD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY),
    OPERATION(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, BWD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY),
    OPERATION(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
#undef OPERATION
};

static cudnnStatus_t describe(cudnnHandle_t handle, plan* p, const gox_conv* c, const gox_terms* t) {
  descriptor *operation = &p->parts[OPERATION], *graph = &p->parts[GRAPH];
  __auto_type names = &operations[c->computed];
  GOX_TRY(cudnnBackendCreateDescriptor(names->kind, operation));
  for (int i = 0; i < 3; i++) {
    GOX_TRY(describe_tensor(&p->parts[TENSORS + i], c, t, i));
    SET(*operation, names->operands[i], BACKEND_DESCRIPTOR, descriptor, p->parts[TENSORS + i]);
  }
  GOX_TRY(describe_windows(&p->parts[WINDOWS], c));
  SET(*operation, names->windows, BACKEND_DESCRIPTOR, descriptor, p->parts[WINDOWS]);
  if (c->element == GOX_F64) {
    SET(*operation, names->alpha, DOUBLE, double, 1);
    SET(*operation, names->beta, DOUBLE, double, t->adds);
  } else {
    SET(*operation, names->alpha, FLOAT, float, 1);
    SET(*operation, names->beta, FLOAT, float, t->adds);
  }
  GOX_TRY(cudnnBackendFinalize(*operation));
  GOX_TRY(cudnnBackendCreateDescriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, graph));
  SET(*graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, descriptor, *operation);
  SET(*graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, handle);
  return cudnnBackendFinalize(*graph);
}

// vet fails for an engine that would break a rule of gox's results.
static cudnnStatus_t vet(descriptor engine, const gox_conv* c, const gox_terms* t) {
  enum { ROOM = 32 };
  int notes[ROOM];
  int64_t count, index;
  // Engine 0 is the one that takes anything. A weight's gradient is a few long sums, which gox's kernels split.
  GET_ALL(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, INT64, 1, &count, &index);
  if (index == 0 && c->computed == 1) return CUDNN_STATUS_NOT_SUPPORTED;
  GET_ALL(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, ROOM, &count, notes);
  for (int i = 0; i < count && i < ROOM; i++) {
    switch (notes[i]) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:  // which for float32 means TF32
        if (c->element != GOX_F32 || t->tf32) break;
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_FFT:  // A transform rounds the factors, and spreads a NaN beyond its windows.
      case CUDNN_NUMERICAL_NOTE_WINOGRAD: return CUDNN_STATUS_NOT_SUPPORTED;
    }
  }
  // Such a kernel would need NVRTC, and would be unloaded with its plan while a graph still had it.
  GET_ALL(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, ROOM, &count, notes);
  for (int i = 0; i < count && i < ROOM; i++)
    if (notes[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) return CUDNN_STATUS_NOT_SUPPORTED;
  return 0;
}

// adopt finishes a plan that has a configuration.
static cudnnStatus_t adopt(cudnnHandle_t handle, plan* p, const gox_conv* c, const gox_terms* t) {
  descriptor *engine = &p->parts[ENGINE], *execution = &p->parts[EXECUTION];
  int64_t count, bytes;
  GOX_TRY(cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, engine));
  GET_ALL(p->parts[CONFIGURATION], CUDNN_ATTR_ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &count, engine);
  GOX_TRY(vet(*engine, c, t));
  GOX_TRY(cudnnBackendCreateDescriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, execution));
  SET(*execution, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, descriptor, p->parts[CONFIGURATION]);
  SET(*execution, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, handle);
  GOX_TRY(cudnnBackendFinalize(*execution));
  GET_ALL(*execution, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &count, &bytes);
  return bytes <= t->work_bytes ? 0 : CUDNN_STATUS_NOT_SUPPORTED;
}

// choose tries the heuristic's suggestions in order. A lack of memory passes none over. cuDNN's
// list of fallbacks is not asked for: it has generic kernels, as gox does.
static cudnnStatus_t choose(cudnnHandle_t handle, plan* p, const gox_conv* c, const gox_terms* t) {
  descriptor* heuristic = &p->parts[HEURISTIC];
  int64_t room, count = 0;
  GOX_TRY(cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, heuristic));
  SET(*heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, descriptor, p->parts[GRAPH]);
  SET(*heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, HEUR_MODE, int, CUDNN_HEUR_MODE_A);
  GOX_TRY(cudnnBackendFinalize(*heuristic));
  GET_ALL(*heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, &room, NULL);
  if (room < 1) return CUDNN_STATUS_NOT_SUPPORTED;
  descriptor* suggested = calloc(room, sizeof *suggested);
  if (!suggested) return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  cudnnStatus_t status = 0;
  for (int i = 0; i < room && !status; i++) status = cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &suggested[i]);
  if (!status) status = cudnnBackendGetAttribute(*heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &count, suggested);
  if (!status) {
    status = CUDNN_STATUS_NOT_SUPPORTED;
    for (int i = 0; i < count && i < room && outcome_of(status) == GOX_DECLINED; i++) {
      drop(p, CONFIGURATION);
      p->parts[CONFIGURATION] = suggested[i], suggested[i] = NULL;
      status = adopt(handle, p, c, t);
    }
  }
  for (int i = 0; i < room; i++)
    if (suggested[i]) cudnnBackendDestroyDescriptor(suggested[i]);
  free(suggested);
  return status;
}

gox_made gox_plan_conv(CUcontext context, uintptr_t address, gox_conv c, gox_terms t) {
  cudnnHandle_t handle = (cudnnHandle_t)address;
  plan* p = cuCtxSetCurrent(context) == CUDA_SUCCESS ? calloc(1, sizeof *p) : NULL;
  if (!p) return (gox_made){0, GOX_FAILED};
  cudnnStatus_t status = describe(handle, p, &c, &t);
  if (!status) status = choose(handle, p, &c, &t);
  if (status) forget(p), p = NULL;
  return (gox_made){(uintptr_t)p, outcome_of(status)};
}

static cudnnStatus_t execute(cudnnHandle_t handle, CUstream stream, plan* p, descriptor pack, const gox_call* call) {
  GOX_TRY(cudnnSetStream(handle, stream));
  SET_ALL(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, VOID_PTR, 3, call->operands);
  SET_ALL(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, INT64, 3, ids);
  SET_ALL(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &call->work);
  GOX_TRY(cudnnBackendFinalize(pack));
  return cudnnBackendExecute(handle, p->parts[EXECUTION], pack);
}

static int run(void* handle, CUstream stream, void* plan, const gox_call* call) {
  descriptor pack;
  cudnnStatus_t status = cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
  if (!status) status = execute(handle, stream, plan, pack, call), cudnnBackendDestroyDescriptor(pack);
  return outcome_of(status);
}

const gox_family gox_dnn = {resolve, start, run, forget};

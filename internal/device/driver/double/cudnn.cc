// The part of cuDNN's graph library that gox calls, with the rules of its descriptors. Its
// heuristic suggests first every kind of engine that gox must pass over, and running one
// of those is a misuse.

#include <map>
#include <set>

#include "library.h"

#include "../cudnn_calls.h"

GOX_CUDNN_CALLS(SAME_CALL)
GOX_CUDNN_CONSTANTS(SAME_CONSTANT)

struct cudnnContext {
  CUcontext context;
  CUstream stream;
};

#define ENTER_DNN()                                                    \
  std::lock_guard guard(the_lock);                                     \
  if (int failure = injected(__func__)) return cudnnStatus_t(failure); \
  if (!current || current->sticky) return CUDNN_STATUS_EXECUTION_FAILED

namespace dnn {

cudnnStatus_t bad(const char* why) { return misuse("cuDNN", why), CUDNN_STATUS_BAD_PARAM; }

struct Attribute {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
};

// What each kind of descriptor must have. An operation's are its input, weight and result, its
// windows, and its two scalars, which are doubles for doubles.
#define A(name, type) {CUDNN_ATTR_##name, CUDNN_TYPE_##type}
#define PART(operation, name) A(OPERATION_CONVOLUTION_##operation##_##name, BACKEND_DESCRIPTOR)
#define PARTS(operation, x, w, y)                                                           \
  {PART(operation, x), PART(operation, w), PART(operation, y), PART(operation, CONV_DESC), \
   A(OPERATION_CONVOLUTION_##operation##_ALPHA, FLOAT), A(OPERATION_CONVOLUTION_##operation##_BETA, FLOAT)}
auto& attributes = *new std::map<cudnnBackendDescriptorType_t, std::vector<Attribute>>{
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
     {A(TENSOR_DATA_TYPE, DATA_TYPE), A(TENSOR_DIMENSIONS, INT64), A(TENSOR_STRIDES, INT64), A(TENSOR_UNIQUE_ID, INT64), A(TENSOR_BYTE_ALIGNMENT, INT64)}},
    {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
     {A(CONVOLUTION_COMP_TYPE, DATA_TYPE), A(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE), A(CONVOLUTION_SPATIAL_DIMS, INT64), A(CONVOLUTION_PRE_PADDINGS, INT64),
      A(CONVOLUTION_POST_PADDINGS, INT64), A(CONVOLUTION_DILATIONS, INT64), A(CONVOLUTION_FILTER_STRIDES, INT64)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, PARTS(BWD_DATA, DX, W, DY)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, PARTS(BWD_FILTER, X, DW, DY)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, PARTS(FORWARD, X, W, Y)},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, {A(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR), A(OPERATIONGRAPH_HANDLE, HANDLE)}},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, {A(ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR), A(ENGINEHEUR_MODE, HEUR_MODE)}},
    {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {}},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR, {}},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, {A(EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR), A(EXECUTION_PLAN_HANDLE, HANDLE)}},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, {A(VARIANT_PACK_DATA_POINTERS, VOID_PTR), A(VARIANT_PACK_UNIQUE_IDS, INT64), A(VARIANT_PACK_WORKSPACE, VOID_PTR)}},
};
#undef A
#undef PART
#undef PARTS

// A Conv has three axes, of which the first may be a point.
struct Conv {
  int computed;
  cudaDataType type;
  long shapes[3][5], ids[3], alignments[3], before[3], after[3], stride[3] = {1, 1, 1}, dilation[3] = {1, 1, 1};
  double alpha, beta;
  bool channels_last;  // of the operand that is computed

  long count(int operand, long multiple = 1) const {
    const long* s = shapes[operand];
    return s[0] * ((s[1] + multiple - 1) / multiple * multiple) * s[2] * s[3] * s[4];
  }
};

struct Engine {
  enum { generic, forbidden, greedy, unbuildable, tensor_cores, plain } kind;
  std::vector<int> numerical, behaviour;
};

auto& suggested = *new std::vector<Engine>{
    {Engine::generic, {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}},
    {Engine::forbidden, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
    {Engine::forbidden, {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
    {Engine::forbidden, {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}},
    {Engine::forbidden, {CUDNN_NUMERICAL_NOTE_FFT}},
    {Engine::forbidden, {CUDNN_NUMERICAL_NOTE_WINOGRAD}},
    {Engine::forbidden, {}, {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}},
    {Engine::greedy},
    {Engine::unbuildable},
    {Engine::tensor_cores, {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP, CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
    {Engine::plain},
};

struct Descriptor {
  cudnnBackendDescriptorType_t kind;
  bool finalized, has_doubles;
  std::map<int, std::vector<int64_t>> values;
  Conv conv;  // of an operation, and of all that is made from one
  const Engine* engine;
  cudnnHandle_t handle;

  int64_t one(int name) const { return values.at(name).at(0); }
  const Descriptor& part(int name) const { return *(Descriptor*)one(name); }

  // Tensor cores work on copies that have the channels last, in multiples of 8.
  bool copies(int operand) const {
    return engine->kind == Engine::tensor_cores && !(operand == conv.computed && conv.channels_last && conv.shapes[operand][1] % 8 == 0);
  }

  int64_t work_bytes() const {
    if (engine->kind == Engine::greedy) return 1l << 40;
    return (copies(0) * conv.count(0, 8) + copies(1) * conv.count(1, 8) + copies(2) * conv.count(2, 8)) * size_of(conv.type);
  }
};

auto& alive = *new std::set<Descriptor*>;

bool is(const void* address, cudnnBackendDescriptorType_t kind, bool finalized = true) {
  auto d = (Descriptor*)address;
  return alive.count(d) && d->kind == kind && d->finalized == finalized;
}

cudnnStatus_t finish_operation(Descriptor& d) {
  const auto& names = attributes[d.kind];
  if (!is(&d.part(names[3].name), CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)) return bad("an operation has no windows");
  const Descriptor& windows = d.part(names[3].name);
  size_t axes = windows.one(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
  if (axes < 2 || axes > 3 || windows.one(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION) return bad("only correlation along 2 or 3 axes is modelled");
  Conv& c = d.conv;
  c.computed = d.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ? 2 : d.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
  for (auto [name, to] : {std::pair{CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, c.before}, {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, c.after},
                          {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, c.stride}, {CUDNN_ATTR_CONVOLUTION_DILATIONS, c.dilation}}) {
    if (windows.values.at(name).size() != axes) return bad("a setting has the wrong number of axes");
    std::copy_n(windows.values.at(name).begin(), axes, to + 3 - axes);
  }
  for (int i = 0; i < 3; i++) {
    if (!is(&d.part(names[i].name), CUDNN_BACKEND_TENSOR_DESCRIPTOR)) return bad("an operand is no tensor");
    const Descriptor& t = d.part(names[i].name);
    const auto &shape = t.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS), &strides = t.values.at(CUDNN_ATTR_TENSOR_STRIDES);
    if (shape.size() != axes + 2 || strides.size() != axes + 2) return bad("a tensor has the wrong number of axes");
    c.shapes[i][2] = 1;
    bool last = i == c.computed && (c.channels_last = strides[1] == 1 && strides.back() == shape[1]);
    for (long k = axes + 1, count = 1; k >= 0; count *= shape[k--]) {
      long stride = !last || k == 0 ? count : k == 1 ? 1 : count * shape[1];
      if (shape[k] < 1 || strides[k] != stride || count * shape[k] > INT32_MAX) return bad("a tensor is empty, not dense, or too large");
      c.shapes[i][k < 2 ? k : k + 3 - axes] = shape[k];
    }
    long type = t.one(CUDNN_ATTR_TENSOR_DATA_TYPE);
    c.type = type == CUDNN_DATA_FLOAT ? CUDA_R_32F : type == CUDNN_DATA_DOUBLE ? CUDA_R_64F : type == CUDNN_DATA_HALF ? CUDA_R_16F : CUDA_R_16BF;
    c.ids[i] = t.one(CUDNN_ATTR_TENSOR_UNIQUE_ID), c.alignments[i] = t.one(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
    if (type != d.part(names[0].name).one(CUDNN_ATTR_TENSOR_DATA_TYPE) || c.alignments[i] < long(size_of(c.type))) return bad("a tensor has the wrong type or alignment");
  }
  const long *x = c.shapes[0], *w = c.shapes[1], *y = c.shapes[2];
  if (x[0] != y[0] || w[0] != y[1] || x[1] % w[1] || w[0] % (x[1] / w[1])) return bad("the batches or the channels do not match");
  for (int k = 0; k < 3; k++) {
    long room = x[2 + k] + c.before[k] + c.after[k] - (w[2 + k] - 1) * c.dilation[k] - 1;
    if (c.before[k] < 0 || c.after[k] < 0 || c.stride[k] < 1 || c.dilation[k] < 1) return bad("a setting is out of range");
    if (room < 0 || y[2 + k] != 1 + room / c.stride[k]) return bad("the result has the wrong size");
  }
  bool doubles = c.type == CUDA_R_64F;
  if (d.has_doubles != doubles || windows.one(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) != (doubles ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT))
    return bad("the scalars or the sums have the wrong type");
  c.alpha = __builtin_bit_cast(double, d.one(names[4].name)), c.beta = __builtin_bit_cast(double, d.one(names[5].name));
  return CUDNN_STATUS_SUCCESS;
}

// builds says what an engine supports. The plain one takes no bfloat16, so that a
// refusal is met, and a workspace that is too small for tensor cores shows.
bool builds(const Engine& e, const Conv& c) {
  if (e.kind == Engine::generic) return c.computed == 1 || (c.shapes[1][1] == 1 && c.shapes[0][1] > 1);
  if (e.kind == Engine::tensor_cores)
    return c.type != CUDA_R_64F && setting("GOX_DOUBLE_MAJOR", 9) >= 8 && std::equal(c.before, c.before + 3, c.after);
  return e.kind != Engine::unbuildable && (e.kind != Engine::plain || c.type != CUDA_R_16BF);
}

cudnnStatus_t finish(Descriptor& d) {
  for (const Attribute& a : attributes[d.kind]) {
    if (!d.values.count(a.name)) return bad("a descriptor lacks an attribute");
    if (a.type == CUDNN_TYPE_HANDLE && (d.handle = (cudnnHandle_t)d.one(a.name))->context != current) return bad("the handle belongs to another context");
    if (a.type == CUDNN_TYPE_BACKEND_DESCRIPTOR && !(alive.count((Descriptor*)d.one(a.name)) && d.part(a.name).finalized)) return bad("a part is not finalized");
  }
  switch (d.kind) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ... CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR: return finish_operation(d);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: d.conv = d.part(CUDNN_ATTR_OPERATIONGRAPH_OPS).conv; break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: d.conv = d.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).conv; break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: {
      const Descriptor& configuration = d.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
      if (configuration.kind != CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) return bad("a plan has no configuration");
      d.conv = configuration.conv, d.engine = configuration.engine;
      if (!builds(*d.engine, d.conv)) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    }
    default: break;
  }
  return CUDNN_STATUS_SUCCESS;
}

// convolve adds the product of every pair of elements that meet to the third that they meet at.
// A sum that goes through a copy is rounded there, before the output is added to it.
void convolve(const Conv& c, const Numbers (&operands)[3], bool through_copy) {
  std::vector<double> values[3];
  for (int i = 0; i < 3; i++) {
    values[i].resize(c.count(i));
    if (i != c.computed)
      for (size_t k = 0; k < values[i].size(); k++) values[i][k] = operands[i][k];
  }
  const long *x = c.shapes[0], *w = c.shapes[1], *y = c.shapes[2], filters = w[0] / (x[1] / w[1]);
  const long x_volume = x[2] * x[3] * x[4], taps = w[2] * w[3] * w[4], y_volume = y[2] * y[3] * y[4];
  for (long position = 0; position < y_volume; position++)
    for (long tap = 0; tap < taps; tap++) {
      long pixel = 0, step = 1;
      bool inside = true;
      for (long k = 2, p = position, t = tap; k >= 0; p /= y[2 + k], t /= w[2 + k], step *= x[2 + k], k--) {
        long at = p % y[2 + k] * c.stride[k] - c.before[k] + t % w[2 + k] * c.dilation[k];
        inside &= at >= 0 && at < x[2 + k], pixel += at * step;
      }
      for (long image = 0; image < x[0]; image++)
        for (long filter = 0; filter < w[0]; filter++) {
          double* result = &values[2][(image * y[1] + filter) * y_volume + position];
          double *weight = &values[1][filter * w[1] * taps + tap], zero = 0;
          double* input = inside ? &values[0][(image * x[1] + filter / filters * w[1]) * x_volume + pixel] : &zero;
          for (long channel = 0; channel < w[1]; channel++, weight += taps, input += inside * x_volume) {
            if (c.computed == 0) *input += *result * *weight;
            else if (c.computed == 1) *weight += *result * *input;
            else *result += *input * *weight;
          }
        }
    }
  const Numbers& out = operands[c.computed];
  const long* shape = c.shapes[c.computed];
  for (long k = 0, channels = shape[1], volume = shape[2] * shape[3] * shape[4]; k < c.count(c.computed); k++) {
    long at = c.channels_last ? (k / volume / channels * volume + k % volume) * channels + k / volume % channels : k;
    double sum = values[c.computed][k], start = c.beta == 0 ? 0 : c.beta * out[at];
    if (through_copy) out.set(at, sum), sum = out[at];
    out.set(at, c.alpha * sum + start);
  }
}

}  // namespace dnn

size_t cudnnGetVersion() { return setting("GOX_DOUBLE_CUDNN_VERSION", CUDNN_VERSION); }
size_t cudnnGetCudartVersion() { return library_release("GOX_DOUBLE_CUDNN") * 1000; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  ENTER_DNN();
  if (forbid_beside_capture(__func__) || !charge(current, 2 << 20)) return CUDNN_STATUS_INTERNAL_ERROR;  // which does not name the cause
  *handle = new cudnnContext{current};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  ENTER_DNN();
  if (handle->context != current || check_stream(stream)) return dnn::bad("the stream and the handle belong to different contexts");
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t* descriptor) {
  ENTER_DNN();
  if (!dnn::attributes.count(kind)) return dnn::bad("that kind of descriptor is not modelled");
  *descriptor = *dnn::alive.insert(new dnn::Descriptor{kind}).first;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  std::lock_guard guard(the_lock);
  injected(__func__);
  if (!dnn::alive.erase((dnn::Descriptor*)descriptor)) return dnn::bad("not a descriptor");
  delete (dnn::Descriptor*)descriptor;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  using namespace dnn;
  ENTER_DNN();
  Descriptor* d = (Descriptor*)descriptor;
  if (!alive.count(d) || d->finalized) return bad("only a descriptor that is not finalized can be set");
  auto matches = [&](const Attribute& a) { return a.name == name && a.type == (type == CUDNN_TYPE_DOUBLE ? CUDNN_TYPE_FLOAT : type); };
  if (count < 1 || std::none_of(attributes[d->kind].begin(), attributes[d->kind].end(), matches)) return bad("the descriptor has no such attribute of that type");
  d->has_doubles |= type == CUDNN_TYPE_DOUBLE;
  bool is_enum = type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_CONVOLUTION_MODE || type == CUDNN_TYPE_HEUR_MODE;
  auto& values = d->values[name] = std::vector<int64_t>(count);
  for (long i = 0; i < count; i++)
    values[i] = is_enum ? ((int*)elements)[i] : type == CUDNN_TYPE_FLOAT ? __builtin_bit_cast(int64_t, double(((float*)elements)[i])) : ((int64_t*)elements)[i];
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  ENTER_DNN();
  auto d = (dnn::Descriptor*)descriptor;
  if (!dnn::alive.count(d) || d->finalized || dnn::attributes[d->kind].empty()) return dnn::bad("that cannot be finalized");
  cudnnStatus_t status = dnn::finish(*d);
  d->finalized = !status;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* elements) {
  using namespace dnn;
  ENTER_DNN();
  const Descriptor* d = (Descriptor*)descriptor;
  auto asks = [&](auto kind, auto attribute, auto of) { return is(d, kind) && name == attribute && type == of; };
  // A descriptor is given by filling in one that the caller has made.
  auto give = [&](long i, auto kind, const Engine* engine) {
    Descriptor* to = ((Descriptor**)elements)[i];
    return is(to, kind, false) && (to->conv = d->conv, to->engine = engine, to->finalized = true);
  };
  if (asks(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR)) {
    if (d->one(CUDNN_ATTR_ENGINEHEUR_MODE) != CUDNN_HEUR_MODE_A) return bad("that heuristic is not modelled");
    *count = room ? std::min<int64_t>(room, suggested.size()) : suggested.size() + 1;  // the first answer is only a bound
    for (long i = 0; i < std::min(room, *count); i++)
      if (!give(i, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &suggested[i])) return bad("a result needs a fresh configuration");
  } else if (asks(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR) && room == 1) {
    if (*count = 1; !give(0, CUDNN_BACKEND_ENGINE_DESCRIPTOR, d->engine)) return bad("a result needs a fresh engine");
  } else if (asks(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE) ||
             asks(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)) {
    auto& notes = type == CUDNN_TYPE_NUMERICAL_NOTE ? d->engine->numerical : d->engine->behaviour;
    std::copy_n(notes.begin(), *count = std::min<int64_t>(room, notes.size()), (int*)elements);
  } else if (asks(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64) && room == 1) {
    *count = 1, *(int64_t*)elements = d->engine - suggested.data();
  } else if (asks(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64) && room == 1) {
    *count = 1, *(int64_t*)elements = d->work_bytes();
  } else {
    return bad("a finalized descriptor has no such attribute of that type");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t execution, cudnnBackendDescriptor_t variant) {
  using namespace dnn;
  ENTER_DNN();
  if (!is(execution, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) || !is(variant, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)) return bad("not a plan and its addresses");
  const Descriptor &plan = *(Descriptor*)execution, &pack = *(Descriptor*)variant;
  if (handle != plan.handle || handle->context != current) return bad("the plan belongs to another handle or context");
  if (plan.engine->kind == Engine::forbidden || (plan.engine->kind == Engine::generic && plan.conv.computed == 1)) return bad("gox's rules exclude that engine");
  const auto &ids = pack.values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS), &given = pack.values.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  void *addresses[3], *work = (void*)pack.one(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  for (int i = 0; i < 3; i++) {
    size_t k = std::find(ids.begin(), ids.end(), plan.conv.ids[i]) - ids.begin();
    if (ids.size() != 3 || k >= given.size() || given[k] % plan.conv.alignments[i]) return bad("an operand is missing, or less aligned than its tensor says");
    addresses[i] = (void*)given[k];
  }
  if ((uintptr_t)work % 128) return bad("the workspace is not aligned to 128 bytes");
  bool tf32 = plan.engine->kind == Engine::tensor_cores || is_wrong(__func__);
  CUresult queued = enqueue(handle->stream, [=, c = plan.conv, work_bytes = plan.work_bytes(), through_copy = plan.copies(plan.conv.computed), context = current] {
    auto find = [&](int i) { return Numbers(context, addresses[i], c.count(i), c.type, tf32 && i != c.computed); };
    const Numbers operands[3] = {find(0), find(1), find(2)};
    if (!operands[0].bytes || !operands[1].bytes || !operands[2].bytes || !spoil(context, work, work_bytes))
      return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "cuDNN: an operand is out of bounds");
    convolve(c, operands, through_copy);
    return CUDA_SUCCESS;
  });
  return queued == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

// Graphs, and the capture of a stream. Only chains are modelled, since nothing here forks.
//
// A launch runs the nodes as they were when it was queued. A node finds its memory only
// then, so a stale address is a fault or a stale value, as on a card.

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "double.h"

struct CUgraphNode_st {
  Counter kind;  // graphs, for a child
  CUcontext context;
  std::function<CUresult()> work;
  std::vector<CUgraphNode_st> children;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  CUcontext context;
  CUgraph source;  // null once that is destroyed
  std::vector<CUgraphNode_st> nodes;
  std::shared_ptr<void> memory;  // which its queued launches share
};

namespace {

constexpr size_t node_bytes = 2 << 10;

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  bool invalidated;
  CUgraph_st graph;
};

auto& captures = *new std::map<CUstream, Capture>;
auto& all_graphs = *new std::set<CUgraph>;
auto& execs = *new std::set<CUgraphExec>;

size_t leaves(const std::vector<CUgraphNode_st>& nodes) {
  size_t count = 0;
  for (auto& node : nodes) count += node.kind == graphs ? leaves(node.children) : 1;
  return count;
}

CUresult run_nodes(const std::vector<CUgraphNode_st>& nodes) {
  for (auto& node : nodes)
    if (CUresult result = node.kind == graphs ? run_nodes(node.children) : node.work()) return result;
  return CUDA_SUCCESS;
}

bool same_topology(const CUgraphNode_st& a, const CUgraphNode_st& b) {
  return a.kind == b.kind && a.context == b.context &&
         std::equal(a.children.begin(), a.children.end(), b.children.begin(), b.children.end(), same_topology);
}

CUresult kernel_node(const CUDA_KERNEL_NODE_PARAMS* p, CUgraphNode_st* node) {
  *node = {kernels, current};
  if (!p->func) return refuse(CUDA_ERROR_INVALID_VALUE, "a node with no function is not modelled");
  return prepare_launch(*p, &node->work);
}

CUresult child_node(CUgraph child, CUgraphNode_st* node) {
  if (!all_graphs.count(child)) return refuse(CUDA_ERROR_INVALID_VALUE, "the child is not a graph");
  *node = {graphs, current, nullptr, {child->nodes.begin(), child->nodes.end()}};
  return CUDA_SUCCESS;
}

CUresult add_node(CUgraphNode* added, CUgraph graph, const CUgraphNode* after, size_t count, const CUgraphNode_st& node) {
  if (!all_graphs.count(graph)) return refuse(CUDA_ERROR_INVALID_VALUE, "not a graph");
  if (count != !graph->nodes.empty() || (count && *after != &graph->nodes.back()))
    return refuse(CUDA_ERROR_INVALID_VALUE, "a node that does not follow the last could run beside it");
  *added = &graph->nodes.emplace_back(node);
  return CUDA_SUCCESS;
}

CUresult set_node(CUgraphExec exec, CUgraphNode which, const CUgraphNode_st& node) {
  if (!execs.count(exec) || !exec->source) return refuse(CUDA_ERROR_INVALID_VALUE, "not an executable graph, or its source has gone");
  for (size_t i = 0; i < exec->nodes.size(); i++) {
    if (&exec->source->nodes[i] != which) continue;
    if (!same_topology(exec->nodes[i], node)) return refuse(CUDA_ERROR_INVALID_VALUE, "a node cannot change its type, context or topology");
    exec->nodes[i] = node;
    return CUDA_SUCCESS;
  }
  return refuse(CUDA_ERROR_INVALID_VALUE, "the node is not of the graph that was instantiated");
}

CUresult upload(CUgraphExec exec, CUstream stream) {
  if (!execs.count(exec) || exec->context != current) return refuse(CUDA_ERROR_INVALID_VALUE, "not an executable graph of this context");
  if (CUresult result = check_stream(stream)) return result;
  if (CUresult result = forbid_in_capture(stream, "a graph")) return result;
  if (exec->memory) return CUDA_SUCCESS;
  size_t bytes = leaves(exec->nodes) * node_bytes;
  if (!charge(current, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  exec->memory.reset(current, [bytes](CUcontext context) { context->used -= bytes; });
  return CUDA_SUCCESS;
}

}  // namespace

bool capture(CUstream stream, std::function<CUresult()>& work, Counter kind, CUresult* result) {
  auto found = captures.find(stream);
  if (found == captures.end()) return false;
  *result = found->second.invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  found->second.graph.nodes.push_back({kind, stream->context, std::move(work)});
  return true;
}

CUresult forbid_in_capture(CUstream stream, const char* what) {
  auto found = captures.find(stream);
  if (found == captures.end()) return CUDA_SUCCESS;
  found->second.invalidated = true;
  return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s on a stream in capture", what);
}

CUresult forbid_beside_capture(const char* call) {
  CUresult result = CUDA_SUCCESS;
  for (auto& [stream, c] : captures)
    if (c.mode == CU_STREAM_CAPTURE_MODE_GLOBAL || (c.mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && c.thread == std::this_thread::get_id()))
      result = forbid_in_capture(stream, call);
  return result;
}

EXPORT long gox_double_graphs() {
  std::lock_guard guard(the_lock);
  return all_graphs.size() + execs.size();
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  ENTER(true);
  if (CUresult result = check_stream(stream)) return result;
  if (!captures.emplace(stream, Capture{mode, std::this_thread::get_id()}).second) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is in capture");
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  // One that is made to fail still ends the capture, as an invalidated one does.
  std::lock_guard guard(the_lock);
  CUresult result = admit(__func__, true);
  *graph = nullptr;
  auto found = captures.find(stream);
  if (found == captures.end()) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not in capture");
  Capture c = std::move(found->second);
  captures.erase(found);
  if (c.mode != CU_STREAM_CAPTURE_MODE_RELAXED && c.thread != std::this_thread::get_id())
    return refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
  if (result || c.invalidated) return result ? result : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  all_graphs.insert(*graph = new CUgraph_st(std::move(c.graph)));
  return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  ENTER(true);
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  all_graphs.insert(*graph = new CUgraph_st);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(true);
  if (!all_graphs.erase(graph)) return refuse(CUDA_ERROR_INVALID_VALUE, "not a graph");
  for (CUgraphExec exec : execs)
    if (exec->source == graph) exec->source = nullptr;
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* after, size_t count, const CUDA_KERNEL_NODE_PARAMS* p) {
  ENTER(true);
  CUgraphNode_st node;
  CUresult result = kernel_node(p, &node);
  return result ? result : add_node(added, graph, after, count, node);
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* after, size_t count, CUgraph child) {
  ENTER(true);
  CUgraphNode_st node;
  CUresult result = child_node(child, &node);
  return result ? result : add_node(added, graph, after, count, node);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode which, const CUDA_KERNEL_NODE_PARAMS* p) {
  ENTER(true);
  CUgraphNode_st node;
  CUresult result = kernel_node(p, &node);
  return result || is_wrong("cuGraphExecKernelNodeSetParams") ? result : set_node(exec, which, node);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec exec, CUgraphNode which, CUgraph child) {
  ENTER(true);
  CUgraphNode_st node;
  CUresult result = child_node(child, &node);
  return result || is_wrong(__func__) ? result : set_node(exec, which, node);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph, unsigned long long flags) {
  ENTER(true);
  if (!all_graphs.count(graph) || flags) return refuse(CUDA_ERROR_INVALID_VALUE, "not a graph, or a flag that is not modelled");
  execs.insert(*exec = new CUgraphExec_st{current, graph, {graph->nodes.begin(), graph->nodes.end()}});
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec exec, CUstream stream) {
  ENTER(true);
  return upload(exec, stream);
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  ENTER(true);
  if (CUresult result = upload(exec, stream)) return result;
  return enqueue(stream, [now = *exec] { return run_nodes(now.nodes); }, graphs);
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  ENTER(true);
  if (!execs.erase(exec)) return refuse(CUDA_ERROR_INVALID_VALUE, "not an executable graph");
  delete exec;
  return CUDA_SUCCESS;
}

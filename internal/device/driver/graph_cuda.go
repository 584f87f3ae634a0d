//go:build cuda

package driver

/*
#include "native.h"

// Each of these adds a node after last, which may be NULL, or else sets *node if there is an exec.

static CUresult kernel_node(CUgraph graph, CUgraphExec exec, CUgraphNode* node, CUgraphNode last, CUfunction function,
                            unsigned blocks, unsigned threads, char* args) {
  void* parameters[] = {args};
  CUDA_KERNEL_NODE_PARAMS p = {.func = function, .gridDimX = blocks, .gridDimY = 1, .gridDimZ = 1,
                               .blockDimX = threads, .blockDimY = 1, .blockDimZ = 1, .kernelParams = parameters};
  return exec ? cuGraphExecKernelNodeSetParams(exec, *node, &p) : cuGraphAddKernelNode(node, graph, last ? &last : NULL, !!last, &p);
}

static CUresult child_node(CUgraph graph, CUgraphExec exec, CUgraphNode* node, CUgraphNode last, CUgraph child) {
  return exec ? cuGraphExecChildGraphNodeSetParams(exec, *node, child) : cuGraphAddChildGraphNode(node, graph, last ? &last : NULL, !!last, child);
}

static CUresult begin_capture(CUstream stream) { return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL); }
*/
import "C"

import (
	"cmp"
	"unsafe"
)

// A nativeGraph keeps the graph that it was made from, by whose nodes the driver knows its own.
type nativeGraph struct {
	graph C.CUgraph
	exec  C.CUgraphExec
	nodes []C.CUgraphNode
}

const makingAGraph = "making a graph"

// makeGraph leaves what it has made to destroyGraph, even if it fails.
func (g *GPU) makeGraph(x *nativeGraph, from *steps) error {
	x.nodes = make([]C.CUgraphNode, len(from.list))
	var graph C.CUgraph
	var exec C.CUgraphExec
	return g.onThread(makingAGraph, func() error {
		if err := g.result(C.cuGraphCreate(&graph, 0), makingAGraph); err != nil {
			return err
		}
		x.graph = graph
		for i := range from.list {
			if err := g.setNode(x, from, i); err != nil {
				return err
			}
		}
		if err := g.result(C.cuGraphInstantiateWithFlags(&exec, graph, 0), makingAGraph); err != nil {
			return err
		}
		x.exec = exec
		// It would otherwise take its memory at its first launch, uncounted.
		return g.result(C.cuGraphUpload(exec, raw[C.CUstream](g.stream)), makingAGraph)
	})
}

func (g *GPU) setNodes(x *nativeGraph, to *steps, which []int) error {
	return g.onThread(makingAGraph, func() error {
		for _, i := range which {
			if err := g.setNode(x, to, i); err != nil {
				return err
			}
		}
		return nil
	})
}

// setNode adds a step's node or, once the graph is instantiated, changes it.
func (g *GPU) setNode(x *nativeGraph, from *steps, i int) error {
	var last C.CUgraphNode
	if i > 0 {
		last = x.nodes[i-1]
	}
	s := &from.list[i]
	if s.call == nil {
		return g.result(C.kernel_node(x.graph, x.exec, &x.nodes[i], last, raw[C.CUfunction](s.function),
			C.uint(s.blocks), C.uint(s.threads), (*C.char)(unsafe.Pointer(unsafe.SliceData(from.argsOf(i))))), makingAGraph)
	}
	child, err := g.capture(s.call)
	if child != nil {
		defer C.cuGraphDestroy(child) // the node has a copy
	}
	if err != nil {
		return err
	}
	return g.result(C.child_node(x.graph, x.exec, &x.nodes[i], last, child), makingAGraph)
}

// capture returns what a call would queue. It uses a stream that nothing else does, and
// a mode that leaves other threads free, so no other goroutine can spoil it or be refused.
func (g *GPU) capture(call *libraryCall) (child C.CUgraph, err error) {
	side := &g.batching.side
	if err := g.makeStream(side); err != nil {
		return nil, err
	}
	if err := g.result(C.begin_capture(raw[C.CUstream](*side)), makingAGraph); err != nil {
		return nil, err
	}
	err = call.queue(*side)
	ended := g.result(C.cuStreamEndCapture(raw[C.CUstream](*side), &child), makingAGraph)
	return child, cmp.Or(err, ended)
}

func (g *GPU) launchGraph(x *nativeGraph) error {
	return g.aside("launching a graph", func() C.CUresult { return C.cuGraphLaunch(x.exec, raw[C.CUstream](g.stream)) })
}

func (g *GPU) destroyGraph(x *nativeGraph) {
	g.run(func() error { // nothing more can be done for one that the driver will not destroy
		if x.exec != nil {
			C.cuGraphExecDestroy(x.exec)
		}
		if x.graph != nil {
			C.cuGraphDestroy(x.graph)
		}
		return nil
	})
}

// Streams and events.

#include <set>

#include "double.h"

struct CUevent_st {
  CUcontext context;
  bool timed;
  CUstream stream;  // null until it is recorded
  uint64_t position;
};

namespace {

constexpr size_t queue_depth = 1024;

auto& streams = *new std::set<CUstream>;
auto& events = *new std::set<CUevent>;

// advance runs a stream's work until position items are done. After a fault the
// rest is dropped.
void advance(CUstream stream, uint64_t position) {
  while (stream->done < position) {
    auto work = std::move(stream->queue.front());
    stream->queue.pop_front();
    stream->done++;
    if (!stream->context->sticky) stream->context->sticky = work();
  }
}

uint64_t end_of(CUstream stream) { return stream->done + stream->queue.size(); }

}  // namespace

CUresult check_stream(CUstream stream) {
  if (!streams.count(stream)) return refuse(CUDA_ERROR_INVALID_HANDLE, "not a stream; the default one is not modelled");
  if (stream->context != current) return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
  return CUDA_SUCCESS;
}

void run_queued(CUstream stream) { advance(stream, end_of(stream)); }

CUresult enqueue(CUstream stream, std::function<CUresult()> work, Counter counter, long amount) {
  if (CUresult result = check_stream(stream)) return result;
  if (CUresult result; capture(stream, work, counter, &result)) return result;
  counters[counter] += amount;
  if (stream->queue.size() == queue_depth) advance(stream, stream->done + 1);
  stream->queue.push_back(std::move(work));
  return CUDA_SUCCESS;
}

EXPORT long gox_double_queued(int device) {
  std::lock_guard guard(the_lock);
  long count = 0;
  for (CUstream stream : streams)
    if (stream->context == &contexts[device]) count += stream->queue.size();
  return count;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER(true);
  if (flags & ~CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  streams.insert(*stream = new CUstream_st{current});
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  // A wait that is made to fail still waits, or a copy would outlive its host memory.
  std::lock_guard guard(the_lock);
  CUresult result = admit(__func__, true);
  if (CUresult misuse = check_stream(stream)) return misuse;
  if (CUresult misuse = forbid_in_capture(stream, "a wait")) return misuse;
  if (CUresult misuse = forbid_beside_capture(__func__)) return misuse;
  counters[waits]++;
  run_queued(stream);
  return result ? result : current->sticky;
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER_UNSAFE();
  if (CUresult result = check_stream(stream)) return result;
  if (CUresult result = forbid_in_capture(stream, "a query")) return result;
  return stream->queue.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER(true);
  events.insert(*event = new CUevent_st{current, !(flags & CU_EVENT_DISABLE_TIMING)});
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(true);
  if (CUresult result = check_stream(stream)) return result;
  if (!events.count(event) || event->context != stream->context)
    return refuse(CUDA_ERROR_INVALID_HANDLE, "the event does not belong to the stream's context");
  if (CUresult result = forbid_in_capture(stream, "an event, which is not modelled,")) return result;
  event->stream = stream, event->position = end_of(stream);
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  ENTER_UNSAFE();
  if (!events.count(event)) return refuse(CUDA_ERROR_INVALID_HANDLE, "not an event");
  return event->stream && event->stream->done < event->position ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER_UNSAFE();
  if (!events.count(event)) return refuse(CUDA_ERROR_INVALID_HANDLE, "not an event");
  counters[waits]++;
  if (event->stream) advance(event->stream, event->position);
  return current->sticky;
}

// Each piece of queued work takes a millisecond.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  ENTER(true);
  for (CUevent event : {start, end}) {
    if (!events.count(event) || !event->stream || !event->timed) return refuse(CUDA_ERROR_INVALID_HANDLE, "not a recorded event with timing");
    if (event->stream->done < event->position) return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = int64_t(end->position - start->position);
  return CUDA_SUCCESS;
}

// As CUDA 12.0's headers name it.
EXPORT CUresult first_elapsed_time(float*, CUevent, CUevent) __asm__("cuEventElapsedTime");
CUresult first_elapsed_time(float* milliseconds, CUevent start, CUevent end) { return cuEventElapsedTime(milliseconds, start, end); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER(true);
  if (!events.count(event) || !event->stream || flags != 0) return refuse(CUDA_ERROR_INVALID_HANDLE, "not a recorded event");
  if (forbid_in_capture(stream, "a wait for work outside it")) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  return enqueue(stream, [mark = *event] {
    advance(mark.stream, mark.position);
    // What follows may read what the other stream failed to write.
    return mark.context->sticky;
  }, uncounted);
}

CUresult cuEventDestroy(CUevent event) {
  ENTER(true);
  if (!events.erase(event)) return refuse(CUDA_ERROR_INVALID_HANDLE, "not an event");
  delete event;
  return CUDA_SUCCESS;
}

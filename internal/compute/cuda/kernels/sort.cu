// Stable ranking and searching.
//
// Runs of a line are sorted in shared memory, and then merged in pairs. A run
// keeps only as many entries as are wanted, so a short list takes little work.
#include "walk.h"

// No two entries of a line are equal.
struct alignas(16) Entry {
  u64 key;
  i64 index;
};

constexpr int longest_run = 2048;

struct SortArgs {
  i64* out;
  const void* in;
  const Entry* from;
  Entry* to;  // null in the last launch, which writes the output
  i64 dtype, descending;
  i64 lines, count;
  Divisor runs;             // in a line
  i32 log_width, span;      // places in shared memory for a run, and for a block's runs
  Divisor entries, length;  // of a line, and of a run, before a merge
  i64 next_entries, next_length;
  Walk walk;  // the input, then the output
};

DEVICE void emit(const SortArgs& a, i64 line, i64 run, i64 rank, const Entry& e) {
  if (rank >= a.next_length) return;
  if (a.to) {
    a.to[line * a.next_entries + run * a.next_length + rank] = e;
    return;
  }
  i64 at[2];
  a.walk.line(line, at);
  a.out[at[1] + rank * a.walk.axes[0].stride[1]] = e.index;
}

// sort_runs is a bitonic sort. Places past a line's end sort last.
KERNEL(sort_runs, SortArgs, 512) {
  __shared__ u64 keys[longest_run];
  __shared__ int places[longest_run];
  int width = 1 << a.log_width;
  i64 first = i64(blockIdx.x) * a.span;
  for (int i = threadIdx.x; i < a.span; i += blockDim.x) {
    i64 line = (first + i) >> a.log_width, index = a.runs.peel(line) * width + (i & (width - 1)), at[1];
    keys[i] = ~0ull, places[i] = i & (width - 1);
    if (line < a.lines && index < a.count) {
      a.walk.line(line, at);
      keys[i] = load_key(a.dtype, a.in, at[0] + index * a.walk.axes[0].stride[0]) ^ (a.descending ? ~0ull : 0);
    }
  }
  __syncthreads();
  for (int size = 2; size <= width; size *= 2) {
    for (int gap = size / 2; gap > 0; gap /= 2) {
#pragma unroll 1
      for (int pair = threadIdx.x; pair < a.span / 2; pair += blockDim.x) {
        int i = 2 * pair - (pair & (gap - 1)), j = gap == size / 2 ? i ^ (size - 1) : i + gap;
        u64 low = keys[i], high = keys[j];
        int low_place = places[i], high_place = places[j];
        if (high < low || (high == low && high_place < low_place)) {
          keys[i] = high, keys[j] = low, places[i] = high_place, places[j] = low_place;
        }
      }
      __syncthreads();
    }
  }
  for (int i = threadIdx.x; i < a.span; i += blockDim.x) {
    i64 line = (first + i) >> a.log_width, run = a.runs.peel(line), index = run * width + places[i];
    if (line < a.lines && index < a.count) emit(a, line, run, i & (width - 1), {keys[i], index});
  }
}

// Each thread finds how many entries of the other run of its pair come before its own.
KERNEL(merge_runs, SortArgs, 256) {
  i64 line = thread_number(), run = a.entries.peel(line), rank = a.length.peel(run);
  if (line >= a.lines) return;
  Entry own = a.from[thread_number()];
  i64 start = (run ^ 1) * a.length.value, lo = 0, hi = least(a.length.value, a.entries.value - start);
  while (lo < hi) {
    i64 middle = (lo + hi) / 2;
    Entry other = a.from[line * a.entries.value + start + middle];
    if (other.key < own.key || (other.key == own.key && other.index < own.index)) lo = middle + 1;
    else hi = middle;
  }
  emit(a, line, run / 2, rank + lo, own);
}

struct SearchArgs {
  i64* out;
  const void *sorted, *values;
  i64 dtype, length, count, after;
  Walk walk;
};

KERNEL(search_sorted, SearchArgs, 256) {
  if (thread_number() >= a.count) return;
  i64 at[1], lo = 0, hi = a.length;
  a.walk.line(thread_number(), at);
  u64 key = load_key(a.dtype, a.values, at[0]);
  while (lo < hi) {
    i64 middle = (lo + hi) / 2;
    u64 other = load_key(a.dtype, a.sorted, middle);
    if (other < key || (a.after && other == key)) lo = middle + 1;
    else hi = middle;
  }
  a.out[thread_number()] = lo;
}

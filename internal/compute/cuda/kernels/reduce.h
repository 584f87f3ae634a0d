// The frame of every reduction.
//
// Each output is shared by some lanes of a block and, if there are few outputs,
// by several parts, whose accumulators a second launch merges. The shapes and
// strides alone fix the order of the arithmetic.
#pragma once
#include "walk.h"

struct Reduction {
  void* out;
  const void* in;
  void* partials;
  i64 out_dtype, dtype;
  i64 outputs, count;  // count elements go into each output
  i64 parts, share;    // and share of them into each part
  u32 groups;          // blocks for each part
  i32 log_lanes;
  i32 across;   // neighbouring threads take neighbouring outputs
  i32 merging;  // this is the second launch
  Walk walk;    // a line for each output, in the input and the output
};

// A Batch is up to four of an output's elements. The rest repeat the first.
struct Batch {
  i64 output, at[4], number[4];
  int count;
};

// A reducer has an accumulator type Acc of at most 32 bytes, and the functions
// start, fold, merge and finish.
template <class Reducer, class Args> DEVICE void reduce(const Args& a, const Reduction& r) {
  typedef typename Reducer::Acc Acc;
  static_assert(sizeof(Acc) <= 32, "the workspace allows 32 bytes");
  int lanes = 1 << r.log_lanes, width = blockDim.x >> r.log_lanes;
  int lane = r.across ? threadIdx.x / width : threadIdx.x & (lanes - 1);
  i64 part = blockIdx.x / r.groups;
  i64 line = i64(blockIdx.x % r.groups) * width + (r.across ? threadIdx.x % width : threadIdx.x >> r.log_lanes);
  bool active = line < r.outputs;
  Acc* partials = (Acc*)r.partials;
  Acc acc = Reducer::start(a);
  i64 origin[2];
  r.walk.line(line, origin);
  if (active && r.merging) {
#pragma unroll 1
    for (i64 k = lane; k < r.parts; k += lanes) acc = Reducer::merge(a, acc, partials[line * r.parts + k]);
  } else if (active) {
    i64 end = least(r.count, (part + 1) * r.share);
#pragma unroll 1
    for (i64 k = part * r.share + lane; k < end; k += 4 * lanes) {
      Batch batch;
      batch.output = origin[1], batch.count = 0;
      FOUR(j) {
        bool inside = k + j * lanes < end;
        i64 at[1];
        batch.count += inside, batch.number[j] = inside ? k + j * lanes : k;
        r.walk.step(batch.number[j], at);
        batch.at[j] = origin[0] + at[0];
      }
      Reducer::fold(a, acc, batch);
    }
  }

  __shared__ Acc all[256];
#pragma unroll 1
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) all[threadIdx.x] = acc;
    __syncthreads();
    if (lane < half) acc = Reducer::merge(a, acc, all[threadIdx.x + half * (r.across ? width : 1)]);
  }
  if (!active || lane != 0) return;
  if (r.parts > 1 && !r.merging) partials[line * r.parts + part] = acc;
  else Reducer::finish(a, origin[1], acc);
}

// Moments are kept about an origin among the elements, so that a large mean
// costs no precision and an element costs no division.
struct Moments {
  double n, origin, sum, squares;

  DEVICE void add(double v) {
    if (n == 0) origin = v;
    double gap = v - origin;
    n += 1, sum += gap, squares += gap * gap;
  }

  // centred moves the origin to the mean.
  DEVICE Moments centred() const {
    if (n == 0) return *this;
    double shift = sum / n;
    return {n, origin + shift, 0, squares == infinity() && fabs(sum) < infinity() ? squares : most(squares - shift * sum, 0.0)};
  }

  DEVICE Moments merged(const Moments& other) const {
    if (n == 0 || other.n == 0) return n == 0 ? other : *this;
    // The gap is found from the origins, since the means are rounded.
    double shift = other.origin - origin;
    Moments a = centred(), b = other.centred();
    double total = n + other.n, own = sum / n, gap = shift + (other.sum / other.n - own), mean = own + gap * other.n / total;
    double deviations = a.squares + b.squares + gap * gap * (n * other.n / total);
    double rounded = origin + mean, rest = mean - (rounded - origin);
    return {total, rounded, rest * total, deviations + rest * rest * total};
  }
};

// Non-maximum suppression and pooling of regions, by the rules of cpu/detect.
#include "walk.h"

// times is never fused with a sum.
DEVICE float times(float a, float b) { return __fmul_rn(a, b); }
DEVICE double times(double a, double b) { return __dmul_rn(a, b); }
template <class T> DEVICE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE T greater(T a, T b) { return a > b ? a : b; }

struct SuppressArgs {
  i64* out;
  const void* boxes;
  const i64 *candidates, *classes;
  i64 count, lists, length, most;
  double overlap;
};

template <class T> DEVICE T overlap(const T* a, const T* b) {
  if (!(a[2] > b[0] && b[2] > a[0] && a[3] > b[1] && b[3] > a[1] && a[2] > a[0] && a[3] > a[1] && b[2] > b[0] && b[3] > b[1])) return 0;
  T shared = times(lesser(a[2], b[2]) - greater(a[0], b[0]), lesser(a[3], b[3]) - greater(a[1], b[1]));
  return shared / (times(a[2] - a[0], a[3] - a[1]) + times(b[2] - b[0], b[3] - b[1]) - shared);
}

// suppress has a block for each list, whose threads share out the boxes that are kept.
template <class T> DEVICE void suppress(const SuppressArgs& a) {
  __shared__ volatile i64 beaten;  // the last candidate that was
  i64 list = blockIdx.x, first = list / a.lists * a.count, kept = 0, *out = a.out + list * a.most;
  const T* boxes = (const T*)a.boxes + 4 * first;
  if (threadIdx.x == 0) beaten = -1;
  for (i64 turn = 0; turn < a.length && kept < a.most; turn++) {
    i64 i = a.candidates[list * a.length + turn];
    if (i < 0) continue;
    __syncthreads();
    for (i64 k = threadIdx.x; k < kept; k += blockDim.x) {
      if ((!a.classes || a.classes[first + out[k]] == a.classes[first + i]) && overlap(boxes + 4 * out[k], boxes + 4 * i) > T(a.overlap)) beaten = turn;
    }
    __syncthreads();
    if (beaten == turn) continue;
    if (threadIdx.x == 0) out[kept] = i;
    kept++;
  }
  for (i64 k = kept + threadIdx.x; k < a.most; k += blockDim.x) out[k] = -1;
}

enum Binning { MeanOfSamples, LargestTerm, LargestPixel };

struct RegionArgs {
  void* out;
  const void *in, *corners, *guide;
  const i64* owners;
  i64 count, boxes, channels, binning, samples, aligned, sensitive;
  i64 bins[2], image[2];
  double scale;
};

DEVICE double nearest(double x) { return x < 0 ? ceil(x - 0.5) : floor(x + 0.5); }

// each_tap visits the pixels that a bin reads along one side, with their weights.
template <class T, class Visit> DEVICE void each_tap(const RegionArgs& a, int side, T from, T to, i64 bin, Visit visit) {
  i64 size = a.image[side];
  if (a.binning == LargestPixel) {
    double start = nearest(from);
    T width = T(greater(nearest(to) - start + 1, 1.0)) / T(a.bins[side]);
    auto clip = [&](double at) { return i64(lesser(greater(at + start, 0.0), double(size))); };
    for (i64 pixel = clip(floor(double(times(T(bin), width)))); pixel < clip(ceil(double(times(T(bin + 1), width)))); pixel++) visit(pixel, T(1));
    return;
  }
  T span = greater(to - from, T(1));
  if (a.aligned) from -= T(0.5), span = (to - T(0.5)) - from;
  T width = span / T(a.bins[side]), start = from + times(T(bin), width);
  double n = a.samples ? double(a.samples) : ceil(double(width)), skipped = 0, inside = 0;
  T share = a.binning == MeanOfSamples ? 1 / T(n) : 1;
  if (!a.samples && n > 1) skipped = greater(floor(double(-1 - start) / width * n) - 1, 0.0);
#pragma unroll 1
  for (i64 k = 0; k < (a.samples ? a.samples : 2 * size + 8) && skipped + k < n; k++) {
    T at = start + times(T(skipped + k + 0.5), width) / T(n);
    if (!(at >= -1 && at <= T(size))) continue;
    at = lesser(greater(at, T(0)), T(size - 1));
    i64 low = lesser(i64(at), size - 1);
#pragma unroll 1
    for (int far = 0; far < 2; far++) visit(lesser(low + far, size - 1), (far ? at - T(low) : 1 - (at - T(low))) * share);
    inside++;
  }
  if (inside < n && a.binning == LargestTerm) visit(0, T(0));
}

// load_box reports whether it is finite.
template <class T> DEVICE bool load_box(const RegionArgs& a, i64 region, T (&box)[4]) {
  for (int i = 0; i < 4; i++) box[i] = times(((const T*)a.corners)[4 * region + i], T(a.scale));
  T width = box[2] - box[0], height = box[3] - box[1];
  return width - width == 0 && height - height == 0;
}

// each_term visits the elements of the images that make a bin: those in one row, or all if that is -1.
template <class T, class Visit> DEVICE void each_term(const RegionArgs& a, const T (&box)[4], i64 region, i64 channel, i64 bin, i64 row, Visit visit) {
  i64 plane = a.owners[region] * a.channels + channel, at = -1;
  if (a.sensitive) plane = plane * a.bins[0] * a.bins[1] + bin;
  T best = 0, weight = 0;
  bool found = false;
  each_tap(a, 0, box[1], box[3], bin / a.bins[1], [&](i64 y, T y_weight) {
    bool wanted = row < 0 || y == row;
    if (!wanted && a.binning == MeanOfSamples) return;
    each_tap(a, 1, box[0], box[2], bin % a.bins[1], [&](i64 x, T x_weight) {
      i64 here = (plane * a.image[0] + y) * a.image[1] + x;
      if (a.binning == MeanOfSamples) return visit(here, y_weight * x_weight);
      T term = y_weight * x_weight * ((const T*)a.guide)[here];
      if (at < 0 || term > best || term != term) best = term, at = here, found = wanted, weight = y_weight * x_weight;
    });
  });
  if (found) visit(at, weight);
}

// pool has a thread for each bin.
template <class T> DEVICE void pool(const RegionArgs& a) {
  i64 i = thread_number(), bins = a.bins[0] * a.bins[1], region = i / bins / a.channels;
  if (i >= a.count) return;
  T sum = 0, box[4];
  if (a.owners[region] >= 0 && load_box(a, region, box)) {
    each_term(a, box, region, i / bins % a.channels, i % bins, -1, [&](i64 at, T weight) { sum += weight * ((const T*)a.in)[at]; });
  } else if (a.owners[region] >= 0) {
    sum = T(__longlong_as_double(0x7ff8000000000000));
  }
  ((T*)a.out)[i] = sum;
}

// spread has a thread for each row of each channel of each image, so that sums have a fixed order.
template <class T> DEVICE void spread(const RegionArgs& a) {
  i64 i = thread_number(), bins = a.bins[0] * a.bins[1], channel = i % a.channels, row = i / a.channels % a.image[0], image = i / a.channels / a.image[0];
  if (i >= a.count) return;
  for (i64 region = 0; region < a.boxes; region++) {
    T box[4];
    if (a.owners[region] != image || !load_box(a, region, box)) continue;
    for (i64 down = 0; down < a.bins[0]; down++) {
      bool reads = false;
      each_tap(a, 0, box[1], box[3], down, [&](i64 y, T) { reads |= y == row; });
      for (i64 bin = down * a.bins[1]; reads && bin < (down + 1) * a.bins[1]; bin++) {
        T g = ((const T*)a.in)[(region * a.channels + channel) * bins + bin];
        each_term(a, box, region, channel, bin, row, [&](i64 at, T weight) { ((T*)a.out)[at] += weight * g; });
      }
    }
  }
}

KERNEL(suppress_f32, SuppressArgs, 256) { suppress<float>(a); }
KERNEL(suppress_f64, SuppressArgs, 256) { suppress<double>(a); }
KERNEL(pool_regions_f32, RegionArgs, 256) { pool<float>(a); }
KERNEL(pool_regions_f64, RegionArgs, 256) { pool<double>(a); }
KERNEL(spread_regions_f32, RegionArgs, 256) { spread<float>(a); }
KERNEL(spread_regions_f64, RegionArgs, 256) { spread<double>(a); }

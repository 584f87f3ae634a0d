// Batch normalisation of halves, read and written where they lie. As in norm.cu, a batch's
// own statistics are found and used in float64.
#include "reduce.h"

// A HalfOperand has floats of any dtype but float64.
struct HalfOperand {
  void* address;  // or null
  i64 dtype;

  DEVICE float at(i64 i) const { return dtype == Float32 ? ((const float*)address)[i] : widen(dtype, ((const u16*)address)[i]); }
  DEVICE float at(i64 i, float otherwise) const { return address ? at(i) : otherwise; }
  DEVICE void set(i64 i, float v) const {
    if (dtype == Float32) ((float*)address)[i] = v;
    else ((u16*)address)[i] = narrow(dtype, v);
  }
};

#define EIGHT(k) _Pragma("unroll") for (int k = 0; k < 8; k++)

// A Pack is 8 or 4 aligned halves of one plane, moved by one instruction, or else one element.
struct alignas(16) Pack {
  u32 words[4];

  struct alignas(8) Pair {
    u32 first, second;
  };

  static DEVICE Pack load(const HalfOperand& from, int width, i64 i) {
    if (width == 8) return ((const Pack*)from.address)[i];
    if (width == 1) return {{from.dtype == Float32 ? ((const u32*)from.address)[i] : ((const u16*)from.address)[i]}};
    Pair pair = ((const Pair*)from.address)[i];
    return {{pair.first, pair.second}};
  }

  DEVICE void unpack(i64 dtype, float (&x)[8]) const {
    if (dtype == BFloat16) {
      EIGHT(k) x[k] = widen(BFloat16, words[k / 2] >> k % 2 * 16);
    } else {
      EIGHT(k) x[k] = widen(Float16, words[k / 2] >> k % 2 * 16);
      if (dtype == Float32) x[0] = __uint_as_float(words[0]);
    }
  }

  static DEVICE void store(const HalfOperand& to, int width, i64 i, const float (&x)[8]) {
    if (width == 1) return to.set(i, x[0]);
    Pack pack;
    if (to.dtype == BFloat16) {
      FOUR(j) pack.words[j] = narrow(BFloat16, x[2 * j]) | u32(narrow(BFloat16, x[2 * j + 1])) << 16;
    } else {
      FOUR(j) pack.words[j] = narrow(Float16, x[2 * j]) | u32(narrow(Float16, x[2 * j + 1])) << 16;
    }
    if (width == 8) ((Pack*)to.address)[i] = pack;
    else ((Pair*)to.address)[i] = {pack.words[0], pack.words[1]};
  }
};

// A HalfChannel makes a result of gap * gain + shift, or a gradient of (grad - shift - gap * tilt) * gain.
struct alignas(16) HalfChannel {
  double mean, gain, shift, tilt;
};

struct HalfBatchArgs {
  HalfOperand out, x, grad, mean, variance, weight, bias, weight_grad, bias_grad;
  HalfChannel* table;  // or null, to normalise by the mean and the variance
  i64 width, training;
  double epsilon;
  i64 packs;
  Divisor plane, channels;  // a plane counts packs
};

// The reduction's elements are packs.
struct HalfSumArgs {
  HalfBatchArgs batch;
  Reduction reduction;
};

// HalfSums adds up the gaps from an origin and their squares, and for a gradient that too and its products with the gaps.
template <bool Gradient> struct HalfSums {
  struct Acc {
    double gaps, squares, sum, dot;
  };
  static DEVICE Acc start(const HalfSumArgs&) { return {}; }
  static DEVICE Acc merge(const HalfSumArgs&, Acc x, Acc y) { return {x.gaps + y.gaps, x.squares + y.squares, x.sum + y.sum, x.dot + y.dot}; }

  // The origin is near the values, so that a large mean costs no precision.
  static DEVICE double origin(const HalfSumArgs& a, i64 c) {
    if (Gradient) return a.batch.mean.at(c);
    float first = a.reduction.count ? a.batch.x.at(c * a.batch.plane.value * a.batch.width) : 0;
    return first - first == 0 ? first : 0;
  }

  static DEVICE void fold(const HalfSumArgs& a, Acc& acc, const Batch& batch) {
    const HalfBatchArgs& b = a.batch;
    const int width = b.width;
    Pack xs[4], grads[4] = {};
    FOUR(j) xs[j] = Pack::load(b.x, width, batch.at[j]);
    if (Gradient) FOUR(j) grads[j] = Pack::load(b.grad, width, batch.at[j]);
    const double from = origin(a, batch.output);
    FOUR(j) if (j < batch.count) {
      float x[8], grad[8];
      xs[j].unpack(b.x.dtype, x);
      if (Gradient) grads[j].unpack(b.grad.dtype, grad);
      EIGHT(k) {
        if ((k == 1 || k == 4) && k == width) break;
        double gap = x[k] - from;
        acc.gaps += gap, acc.squares += gap * gap;
        if (Gradient) acc.sum += grad[k], acc.dot += grad[k] * gap;
      }
    }
  }

  static DEVICE void finish(const HalfSumArgs& a, i64 c, Acc acc) {
    const HalfBatchArgs& b = a.batch;
    double n = most(a.reduction.count * b.width, i64(1)), offset = b.training ? acc.gaps / n : 0, mean = origin(a, c) + offset;
    double variance = b.training ? most(acc.squares / n - offset * offset, 0.0) : b.variance.at(c);
    double inverse = 1 / sqrt(variance + b.epsilon), gain = b.weight.at(c, 1) * inverse;
    if (Gradient) {
      double dot = (acc.dot - offset * acc.sum) * inverse;
      b.weight_grad.set(c, dot), b.bias_grad.set(c, acc.sum);
      b.table[c] = {mean, gain, acc.sum / n, dot * inverse / n};
    } else {
      b.mean.set(c, variance == variance ? mean : variance), b.variance.set(c, variance);  // an infinity makes both NaN
      b.table[c] = {mean, gain, b.bias.at(c, 0)};
    }
  }
};

KERNEL(half_batch_statistics, HalfSumArgs, 256) { reduce<HalfSums<false>>(a, a.reduction); }
KERNEL(half_batch_sums, HalfSumArgs, 256) { reduce<HalfSums<true>>(a, a.reduction); }

KERNEL(half_batch_apply, HalfBatchArgs, 256) {
  i64 i = thread_number();
  if (i >= a.packs) return;
  const int width = a.width;
  const bool reads_x = a.training || !a.grad.address;
  Pack xs = reads_x ? Pack::load(a.x, width, i) : Pack{}, grads = a.grad.address ? Pack::load(a.grad, width, i) : Pack{};
  i64 planes = a.plane.quotient(i), c = a.channels.peel(planes);
  float x[8], grad[8];
  xs.unpack(a.x.dtype, x);
  if (!a.table) {
    float mean = a.mean.at(c), scale = a.weight.at(c, 1) / sqrtf(float(a.variance.at(c) + a.epsilon)), bias = a.bias.at(c, 0);
    EIGHT(k) x[k] = (x[k] - mean) * scale + bias;
  } else if (HalfChannel own = a.table[c]; !a.grad.address) {
    EIGHT(k) x[k] = (x[k] - own.mean) * own.gain + own.shift;
  } else {
    grads.unpack(a.grad.dtype, grad);
    EIGHT(k) x[k] = (reads_x ? grad[k] - own.shift - (x[k] - own.mean) * own.tilt : grad[k]) * own.gain;
  }
  Pack::store(a.out, width, i, x);
}

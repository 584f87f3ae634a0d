// Updates in place of many tensors at once, such as an optimiser's step, and the norms that clip them.
#include "walk.h"

// A launch shares its blocks among a list of entries, each of which knows its first.
template <class Entry> DEVICE int entry_of_block(const Entry* entries, int count) {
  int low = 0;
#pragma unroll 1
  while (count > 1) {
    int half = count / 2;
    if (entries[low + half].first_block <= blockIdx.x) low += half;
    count -= half;
  }
  return low;
}

enum Kind { SGD, Adam, RMSprop, Running, Scale, Divide, Clamp, Copy, Zero };

struct Formula {
  i32 kind, first, nesterov, stored;  // stored has a bit for each operand that is written
  double step, decay, shrink, keep, gain, momentum, mean_gain, unbias, epsilon, low, high;
  u8 dtypes[8];
};

struct UpdateEntry {
  void* operands[5];  // the target, its source, and its state; null if absent
  i64 count, first_block;
};

struct UpdateArgs {
  const u64* finding;  // nothing is written if this is less than gate. See Stream.Hold
  u64 gate;
  i64 count;
  Formula formula;
  UpdateEntry entries[68];
};

// Each fused multiply-add is spelled out, so that a result does not depend on how the compiler sees the loop.
template <class T> DEVICE void update_one(const Formula& f, bool velocity, bool mean, T (&x)[5]) {
  T &p = x[0], g = x[1];
  if (f.kind == Adam) p *= T(f.shrink);
  if (f.decay != 0) g = fma(p, T(f.decay), g);
  switch (f.kind) {
    case SGD:
      if (velocity) {
        x[2] = f.first ? g : fma(g, T(f.gain), x[2] * T(f.momentum));
        g = f.nesterov ? fma(x[2], T(f.momentum), g) : x[2];
      }
      p = fma(g, T(f.step), p);
      break;
    case Adam:
      x[3] = fma(g - x[3], T(f.mean_gain), x[3]);
      x[4] = fma(x[4], T(f.keep), g * T(f.gain) * g);
      p = fma(x[3] / fma(sqrt(x[4]), T(f.unbias), T(f.epsilon)), T(f.step), p);
      break;
    case RMSprop: {
      T square = x[4] = fma(x[4], T(f.keep), g * T(f.gain) * g);
      if (mean) {
        x[3] = fma(g - x[3], T(f.gain), x[3]);
        square = fma(-x[3], x[3], square);
        if (square < 0) square = 0;
      }
      g /= sqrt(square) + T(f.epsilon);
      if (velocity) x[2] = g = fma(x[2], T(f.momentum), g);
      p = fma(g, T(f.step), p);
      break;
    }
    case Scale: p = g * T(f.gain); break;
    case Divide: p /= T(f.gain); break;
    case Clamp: p = minimum(maximum(p, T(f.low)), T(f.high)); break;
    case Copy: p = g; break;
    case Zero: p = 0; break;
  }
}

// The operands are the running mean, the batch's, the same for the variance, and a count of batches.
// The statistics of an empty batch, which is what first says here, move nothing.
DEVICE void update_running(const Formula& f, const UpdateEntry& e, i64 start, i64 end) {
  if (start + threadIdx.x == 0 && e.operands[4]) ++*(i64*)e.operands[4];
  auto load = [&](int o, i64 c) { return load_float(f.dtypes[o], e.operands[o], c); };
#pragma unroll 1
  for (i64 c = start + threadIdx.x; c < end && !f.first; c += 256) {
    store_number(f.dtypes[0], e.operands[0], c, fma(f.keep, load(0, c), f.gain * load(1, c)));
    store_number(f.dtypes[2], e.operands[2], c, fma(f.unbias, load(3, c), f.keep * load(2, c)));
  }
}

// A block takes 2,048 elements, as batch.go has it. A thread has all the loads of two of them in flight.
template <class T, class Bits> DEVICE void update(const UpdateArgs& a) {
  if (a.finding && *a.finding < a.gate) return;
  const Formula& f = a.formula;
  const UpdateEntry& e = a.entries[entry_of_block(a.entries, int(a.count))];
  auto is_half = [&](int o) { return sizeof(T) == 4 && f.dtypes[o] > Float64; };
  i64 start = (blockIdx.x - e.first_block) * 2048, end = least(start + 2048, e.count);
  if (f.kind == Running) return update_running(f, e, start, end);
#pragma unroll 1
  for (i64 first = start + threadIdx.x; first < end; first += 512) {
    Bits bits[2][5] = {};
#pragma unroll
    for (int k = 0; k < 10; k++) {
      int o = k % 5;
      i64 i = first + k / 5 * 256;
      if (e.operands[o] && i < end) bits[k / 5][o] = is_half(o) ? ((const u16*)e.operands[o])[i] : ((const Bits*)e.operands[o])[i];
    }
#pragma unroll
    for (int j = 0; j < 2; j++) {
      i64 i = first + j * 256;
      if (i >= end) break;
      T x[5];
#pragma unroll
      for (int o = 0; o < 5; o++) {
        if constexpr (sizeof(T) == 8) x[o] = __longlong_as_double(bits[j][o]);
        else x[o] = is_half(o) ? widen(f.dtypes[o], bits[j][o]) : __uint_as_float(bits[j][o]);
      }
      update_one(f, e.operands[2], e.operands[3], x);
#pragma unroll
      for (int o = 0; o < 5; o++) {
        if (o == 1 || !(f.stored >> o & 1)) continue;
        if (is_half(o)) ((u16*)e.operands[o])[i] = narrow(f.dtypes[o], x[o]);
        else ((T*)e.operands[o])[i] = x[o];
      }
    }
  }
}

KERNEL(update_floats, UpdateArgs, 256) { update<float, u32>(a); }
KERNEL(update_doubles, UpdateArgs, 256) { update<double, u64>(a); }

struct LengthEntry {
  const void* in;
  double* partials;
  i64 count, share, first_block;
  i32 parts, lanes, merging_lanes, dtype;
};

struct LengthsArgs {
  double* out;
  i64 count, merging;  // the second launch has a block for each entry
  LengthEntry entries[68];
};

// This adds in the order of reduce.h, so it gives what Norm does before that rounds.
KERNEL(lengths, LengthsArgs, 256) {
  const LengthEntry& e = a.entries[a.merging ? blockIdx.x : entry_of_block(a.entries, int(a.count))];
  int lane = threadIdx.x, lanes = a.merging ? e.merging_lanes : e.lanes;
  i64 part = blockIdx.x - e.first_block;
  double sum = 0;
  if (lane < lanes && a.merging) {
#pragma unroll 1
    for (int k = lane; k < e.parts; k += lanes) sum += e.partials[k];
  } else if (lane < lanes) {
    i64 end = least(e.count, (part + 1) * e.share);
#pragma unroll 1
    for (i64 k = part * e.share + lane; k < end; k += 4 * lanes) {
      i64 at[4];
      double x[4];
      FOUR(j) at[j] = k + j * lanes < end ? k + j * lanes : k;
      load_four(e.dtype, e.in, at, x);
      FOUR(j) if (k + j * lanes < end) sum += x[j] * x[j];
    }
  }
  __shared__ double all[256];
#pragma unroll 1
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) all[lane] = sum;
    __syncthreads();
    if (lane < half) sum += all[lane + half];
  }
  if (lane != 0) return;
  if (a.merging) a.out[blockIdx.x] = sqrt(sum);
  else e.partials[part] = sum;
}

// Sequences, random draws and dropout.
#include "random.h"
#include "walk.h"

DEVICE double unit(u64 bits) { return double(bits >> 11) * 0x1p-53; }

struct GenerateArgs {
  void* out;
  i64 dtype, count;
  Stream stream;
  u64 low, span;
  double start, end, step;
};

template <class T> DEVICE void put(const GenerateArgs& a, i64 i, T v) {
  if (i >= a.count) return;
  switch (a.dtype) {
    case Int32: ((i32*)a.out)[i] = convert<i32>(v); break;
    case Int64: ((i64*)a.out)[i] = convert<i64>(v); break;
    case Float32: ((float*)a.out)[i] = float(v); break;
    case Float64: ((double*)a.out)[i] = double(v); break;
    case Float16:
    case BFloat16: ((u16*)a.out)[i] = narrow(a.dtype, float(v)); break;
    default: ((u8*)a.out)[i] = convert<u8>(v);
  }
}

// store_quad writes those of the four elements from i on that lie in [0, count).
template <class T> DEVICE void store_quad(T* out, i64 i, i64 count, const Quad<T>& q) {
  if (i >= 0 && i + 4 <= count && holds_quad(out + i)) quad_at(out + i) = q;
  else FOUR(j) if (i + j >= 0 && i + j < count) out[i + j] = q.v[j];
}

KERNEL(arange, GenerateArgs, 256) { put(a, thread_number(), thread_number()); }

// A fused multiply-add could land on the other side of a whole number.
KERNEL(linspace, GenerateArgs, 256) {
  i64 i = thread_number();
  put(a, i, 2 * i < a.count ? a.start + __dmul_rn(a.step, double(i)) : a.end - __dmul_rn(a.step, double(a.count - 1 - i)));
}

KERNEL(uniform_f32, GenerateArgs, 256) {
  Quad<u32> bits = a.stream.block(thread_number());
  Quad<float> draws;
  FOUR(j) draws.v[j] = float(bits.v[j] >> 8) * 0x1p-24f;
  store_quad((float*)a.out, 4 * thread_number(), a.count, draws);
}

// A half has the leading bits of the float32 draw, since rounding could give 1.
KERNEL(uniform_h16, GenerateArgs, 256) {
  Quad<u32> bits = a.stream.block(thread_number());
  u32 leading = a.dtype == Float16 ? 0xffe00000 : 0xff000000;
  FOUR(j) put(a, 4 * thread_number() + j, float(bits.v[j] & leading) * 0x1p-32f);
}

KERNEL(uniform_f64, GenerateArgs, 256) {
  i64 i = thread_number();
  u64 first, second;
  a.stream.pair(i, first, second);
  put(a, 2 * i, unit(first));
  put(a, 2 * i + 1, unit(second));
}

KERNEL(normal, GenerateArgs, 256) {
  i64 i = thread_number();
  u64 first, second;
  a.stream.pair(i, first, second);
  double radius = sqrt(-2 * log(1 - unit(first))), sine, cosine;
  sincos(6.28318530717958647693 * unit(second), &sine, &cosine);
  put(a, 2 * i, radius * cosine);
  put(a, 2 * i + 1, radius * sine);
}

KERNEL(whole_numbers, GenerateArgs, 256) { put(a, thread_number(), i64(a.low + a.stream.below(thread_number(), a.span))); }

// The CPU shuffles in turns: turn i draws a place up to i, moves what is there to
// place i, and puts i there. Here the turns are sorted by their places, and each
// thread follows one place's history backwards, which takes a few steps.
struct ShuffleArgs {
  i64* out;
  i64* places;       // by turn
  const i64* turns;  // by place, then in order
  i64 count;
  Stream stream;
};

KERNEL(shuffle_places, ShuffleArgs, 256) {
  i64 i = thread_number();
  if (i < a.count) a.places[i] = a.stream.below(i, i + 1);
}

KERNEL(shuffle, ShuffleArgs, 256) {
  if (thread_number() >= a.count) return;
  for (i64 place = thread_number(), before = a.count;; before = place, place = a.places[place]) {
    i64 lo = 0, hi = a.count;
    while (lo < hi) {
      i64 middle = (lo + hi) / 2, turn = a.turns[middle], drawn = a.places[turn];
      if (drawn < place || (drawn == place && turn < before)) lo = middle + 1;
      else hi = middle;
    }
    if (lo > 0 && a.places[a.turns[lo - 1]] == place) {
      a.out[thread_number()] = a.turns[lo - 1];
      return;
    }
  }
}

struct DropoutArgs {
  void* out;
  const void* in;
  i64 dtype, count, first;  // element i has draw first+i
  Stream stream;
  u64 threshold;
  double scale;
};

template <class T> DEVICE void dropout(const DropoutArgs& a) {
  i64 i = 4 * thread_number() - (a.first & 3);
  if (i >= a.count) return;
  const T* in = (const T*)a.in;
  Quad<T> x = {};
  if (i >= 0 && i + 4 <= a.count && holds_quad(in + i)) x = quad_at(in + i);
  else FOUR(j) if (i + j >= 0 && i + j < a.count) x.v[j] = in[i + j];
  Quad<u32> draws = a.stream.block(u64(a.first + i) / 4);
  FOUR(j) {
    bool kept = draws.v[j] >= a.threshold;
    if constexpr (sizeof(T) == 2) x.v[j] = narrow(a.dtype, widen(a.dtype, x.v[j]) * (kept ? float(a.scale) : 0));
    else x.v[j] *= kept ? T(a.scale) : T(0);
  }
  store_quad((T*)a.out, i, a.count, x);
}

KERNEL(dropout_h16, DropoutArgs, 256) { dropout<u16>(a); }
KERNEL(dropout_f32, DropoutArgs, 256) { dropout<float>(a); }
KERNEL(dropout_f64, DropoutArgs, 256) { dropout<double>(a); }

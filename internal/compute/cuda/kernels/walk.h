// From a thread's number to its elements.
#pragma once
#include "numbers.h"

// RESIDENT, in place of a KERNEL's most threads, also caps its registers so that a
// multiprocessor has room for so many blocks of 256.
#define RESIDENT(blocks) 256, blocks

DEVICE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// first_of_four is for a thread that takes four elements, blockDim.x apart.
DEVICE i64 first_of_four() { return i64(blockIdx.x) * blockDim.x * 4 + threadIdx.x; }

// A Divisor divides a number that is not negative by a multiplication and a
// shift (Granlund and Montgomery, 1994), since a GPU has no divider.
struct Divisor {
  i64 value;
  u64 magic;
  i64 shift;

  DEVICE i64 quotient(i64 n) const { return (__umul64hi(u64(n), magic) + u64(n)) >> int(shift); }

  // peel divides n and returns the remainder.
  DEVICE i64 peel(i64& n) const {
    i64 q = quotient(n), remainder = n - q * value;
    n = q;
    return remainder;
  }
};

// A SmallDivisor is a Divisor for numbers that fit an int.
struct SmallDivisor {
  i32 value;
  u32 magic;
  i32 shift;

  DEVICE int peel(int& n) const {
    int q = (__umulhi(u32(n), magic) + u32(n)) >> shift, remainder = n - q * value;
    n = q;
    return remainder;
  }
};

template <int Operands> struct Axis {
  Divisor size;
  i64 stride[Operands];
};

// locate finds the i-th position along axes [first, end), the first of which
// moves fastest, in each of the first N operands. There is at least one axis.
template <int N, int Operands> DEVICE void locate(const Axis<Operands>* axes, int first, int end, i64 i, i64 (&at)[N]) {
#pragma unroll
  for (int o = 0; o < N; o++) at[o] = 0;
#pragma unroll 1
  for (int k = first; k < end - 1; k++) {
    i64 along = axes[k].size.peel(i);
#pragma unroll
    for (int o = 0; o < N; o++) at[o] += along * axes[k].stride[o];
  }
#pragma unroll
  for (int o = 0; o < N; o++) at[o] += i * axes[end - 1].stride[o];
}

// A Walk sees up to three views as lines, and as steps along each line.
struct Walk {
  i32 split, rank;
  Axis<3> axes[34];

  template <int N> DEVICE void step(i64 i, i64 (&at)[N]) const { locate(axes, 0, split, i, at); }
  template <int N> DEVICE void line(i64 i, i64 (&at)[N]) const { locate(axes, split, rank, i, at); }
};

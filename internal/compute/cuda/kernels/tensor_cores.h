// The instructions of tensor cores, for modules whose names end in _sm80.
//
// With g = lane / 4 and t = lane % 4, a lane holds these (row, column) pairs of mma.m16n8k16:
//   A, 16 by 16   a[0] (g, 2t..2t+1)   a[1] (g+8, 2t..2t+1)   a[2] (g, 2t+8..2t+9)   a[3] (g+8, 2t+8..2t+9)
//   B, 16 by 8    b0 (2t..2t+1, g)     b1 (2t+8..2t+9, g)
//   C, 16 by 8    c[0] (g, 2t)         c[1] (g, 2t+1)         c[2] (g+8, 2t)         c[3] (g+8, 2t+1)
// All 32 lanes must reach each mma and ldmatrix together.
#pragma once
#include "singles.h"

DEVICE int lane_number() { return threadIdx.x % 32; }
DEVICE u32 shared_address(const void* p) { return u32(__cvta_generic_to_shared(p)); }

#define MMA(type)                                                                                                                  \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                                    \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// mma adds A times B to C.
template <int dtype> DEVICE void mma(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (dtype == BFloat16) MMA("bf16");
  else MMA("f16");
}

#define LDMATRIX(how) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory")

// In ldmatrix, lanes 8i to 8i+7 give the rows of matrix i, of which r[i] gets (g, 2t..2t+1), or turned, (2t..2t+1, g).
template <bool turned> DEVICE void ldmatrix(u32 (&r)[4], u32 row) {
  if constexpr (turned) LDMATRIX(".trans");
  else LDMATRIX("");
}

// A Tile is halves in shared memory. Its padding puts the eight rows of an ldmatrix in different banks.
template <int Rows, int Columns> struct alignas(16) Tile {
  u16 at[Rows][Columns + 8];

  // These load the square of 16 whose corner is given: as an A, as the B of each 8 of its rows, or of each 8 of its columns.
  DEVICE void load_a(u32 (&r)[4], int row, int column) const { ldmatrix<false>(r, address(row, column, lane_number() % 16, lane_number() / 16)); }
  DEVICE void load_b_rows(u32 (&r)[4], int row, int column) const {
    ldmatrix<false>(r, address(row, column, lane_number() / 16 * 8 + lane_number() % 8, lane_number() / 8 % 2));
  }
  DEVICE void load_b_columns(u32 (&r)[4], int row, int column) const { ldmatrix<true>(r, address(row, column, lane_number() % 16, lane_number() / 16)); }

  DEVICE u32 address(int row, int column, int down, int eights) const {
    return shared_address(&at[down][8 * eights]) + 2 * (row * (Columns + 8) + column);
  }
};

// start_copy copies to shared memory, or unless valid, writes zeros there. The thread must then await_copies.
template <int bytes> DEVICE void start_copy(u32 to, const void* from, bool valid) {
  if constexpr (bytes == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(__cvta_generic_to_global(from)), "r"(valid ? 4 : 0) : "memory");
}

DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <int dtype> DEVICE u32 narrow_pair(float first, float second) {
  u32 pair;
  if constexpr (dtype == BFloat16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// Batches of matrix products at any strides.
#pragma once
#include "team.h"
#include "tile.h"

// An operand's stride is between the rows of the left one, or the columns of the right.
struct Factor {
  const void* data;
  i64 stride, depth_stride;
};

struct MatMulArgs {
  void* out;
  const void* bias;  // for each column, or null
  Factor left, right;
  Tiling tiling;
  Divisor columns, rows, outputs;  // for dots
  i64 log_lanes;
  Walk matrices;
};

template <class T, int Side> struct StridedOperand {
  Slots<Side> slots;
  const T* data;
  i64 step, depth_stride;
  int room;  // rows from the thread's first to the operand's end

  DEVICE StridedOperand(const Factor& f, i64 offset, i64 first, i64 count)
      : slots(f.depth_stride <= f.stride),
        data((const T*)f.data + offset + (first + slots.i) * f.stride + slots.k * f.depth_stride),
        step(slots.i_step * f.stride + slots.k_step * f.depth_stride),
        depth_stride(f.depth_stride),
        room(int(least(count - first, i64(Side))) - slots.i) {}

  DEVICE void fetch(i64 k, i64 end, T (&values)[4]) const {
    int depth = int(least(end - k, i64(Side))) - slots.k;
    const T* p = data + k * depth_stride;
    FOUR(j) values[j] = j * slots.i_step < room && j * slots.k_step < depth ? p[j * step] : 0;
  }
};

template <class T, int Side> DEVICE void tiled_product(const MatMulArgs& a) {
  Tile<Side> tile(a.tiling);
  i64 at[2];
  a.matrices.line(tile.matrix, at);
  multiply<T>(a.tiling, tile, StridedOperand<T, Side>(a.left, at[0], tile.row, a.tiling.m), StridedOperand<T, Side>(a.right, at[1], tile.column, a.tiling.n),
              [&](i64 matrix) { return DenseRows<T>{(T*)a.out + matrix * a.tiling.m * a.tiling.n, a.tiling.n, (const T*)a.bias}; });
}

// dots has a team for each part of each output, for results too thin to fill a tile.
template <class T> DEVICE void dots(const MatMulArgs& a) {
  typedef Wrapping<T> A;
  Team team(a.log_lanes);
  i64 part = team.number, matrix = a.outputs.peel(part), column = a.columns.peel(matrix), row = a.rows.peel(matrix), at[2];
  a.matrices.line(matrix, at);
  bool active = part < a.tiling.parts;
  i64 begin = part * a.tiling.share;
  const T *left = (const T*)a.left.data + at[0] + row * a.left.stride, *right = (const T*)a.right.data + at[1] + column * a.right.stride;
  struct Pair {
    A x, y;
  };
  A sum = 0;
  team.each(active ? least(a.tiling.share, a.tiling.k - begin) : 0,
            [&](i64 k) { return Pair{A(left[(begin + k) * a.left.depth_stride]), A(right[(begin + k) * a.right.depth_stride])}; },
            [&](i64, Pair p) { sum = multiply_add(p.x, p.y, sum); });
  sum = team.sum(sum);
  if (active && team.lane == 0) ((T*)a.out)[team.number] = T(a.bias && part == 0 ? sum + ((const T*)a.bias)[column] : sum);
}

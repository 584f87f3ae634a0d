// What the kernels of attention share.
#pragma once
#include "random.h"
#include "team.h"

enum Operands { Query, Key, Value, Bias, Allow, Hide, Out, Grad, Target };

// HeadMatrices are an operand of attention, with its strides within a group of heads.
struct HeadMatrices {
  void* data;
  i64 dtype, head, row, col;
};

struct AttentionArgs {
  HeadMatrices of[9];
  Axis<9> groups[16];
  i64 rank;
  Divisor group;
  i64 queries, keys, width, outputs;
  i64 back, ahead;  // as attr.Scoring's Reach, but no further than any key is
  double scale;
  void* stats;

  i64 drops, first_draw;
  Stream stream;
  u64 threshold;
  double gain;

  // A launch takes one page of keys. If there are more, it leaves its sums in kept.
  i64 origin, end;
  void* kept;

  Divisor chunks, across, down;  // of blocks: for columns of results, and for tiles of keys and of queries
};

// A Place is where one matrix of queries has its part of each operand.
struct Place {
  const AttentionArgs& a;
  i64 number, at[9];

  DEVICE Place(const AttentionArgs& a, i64 head) : a(a), number(head) {
    i64 within = a.group.peel(head);
    locate(a.groups, 0, a.rank, head, at);
#pragma unroll
    for (int o = 0; o < 9; o++) at[o] += within * a.of[o].head;
  }

  DEVICE i64 index(int o, i64 i, i64 j) const { return at[o] + i * a.of[o].row + j * a.of[o].col; }
  DEVICE i64 position(i64 i) const { return number * a.queries + i; }
  DEVICE bool flag(int o, i64 i, i64 j) const { return ((const u8*)a.of[o].data)[index(o, i, j)]; }
  DEVICE bool admits(i64 i, i64 j) const { return (!a.of[Allow].data || flag(Allow, i, j)) && (!a.of[Hide].data || !flag(Hide, i, j)); }
};

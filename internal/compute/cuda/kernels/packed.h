// Runs of 16 quantised weights, which share a scale in every format. Package quant has the layout.
#pragma once
#include "singles.h"

// RunFields are quant.Fields, with a byte for each of At, Shift, Bits and To.
struct RunFields {
  u32 low, high;  // of the first four codes
  u32 scales[2];
  u32 mins[2];
};

// Packing is a quant.Format. A run's low bits are in four words in a row.
struct Packing {
  i32 bytes, log_runs;  // in a block
  i32 zero, scale_at, min_at;
  i32 high_step, high_turn;  // from one high field to the next: in At, and in Shift
  i32 group_scales, group_mins;
  u32 low_mask, high_mask;
  u32 two_to_23;  // its bits. As a constant it would take the one place that prmt has for one.
  RunFields runs[16];

  DEVICE const RunFields& fields(int run) const { return runs[run & (1 << log_runs) - 1]; }
  DEVICE u32 block(u64 column) const { return column >> 4 + log_runs; }
};

// A Run is that of N neighbouring rows. Between fetch and the first use its loads are in flight.
template <int N> struct Run {
  Words<N> low[4], high[4], scales[2], mins[2];
  u32 scale[(N + 1) / 2], min[(N + 1) / 2];

  // fetch takes the number of a block, and the fields of a run in it.
  // The matrix is aligned to 16 bytes, and so are the words of a whole panel. Those of a lower one are aligned to 2.
  template <bool whole> DEVICE void fetch(const Packing& p, const u8* panel, int height, int lane, u32 number, const RunFields& f) {
    if (whole) height = 16;
    const u8* block = panel + u64(number) * u32(height * p.bytes);
    auto word = [&](u32 at, int further = 0) {
      const u8* from = block + (at * height + 4 * lane) + further * height;
      if constexpr (whole) return *(const Words<N>*)from;
      else return Words<N>{{((const u16*)from)[0] | u32(((const u16*)from)[1]) << 16}};
    };
    auto halves = [&](u32 at, u32* to) {
      const u8* from = block + (at * height + 2 * lane);
      if constexpr (N == 1) to[0] = *(const u16*)from;
      else *(Words<N / 2>*)to = *(const Words<N / 2>*)from;
    };
    FOUR(q) low[q] = word(f.low & 255, 4 * q);
    halves(p.scale_at, scale);
    if (p.min_at) halves(p.min_at, min);
    if (p.high_mask) FOUR(q) high[q] = word((f.high & 255) + p.high_step * q);
    if (p.group_scales) EACH(i, 2) scales[i] = word(f.scales[i] & 255);
    if (p.group_mins) EACH(i, 2) mins[i] = word(f.mins[i] & 255);
  }

  // decode leaves the codes in low, and gives each row's scale and minimum.
  DEVICE void decode(const Packing& p, const RunFields& f, float (&scale_of)[4], float (&min_of)[4]) {
    auto number = [](const u32 (&fields)[2], const Words<N> (&words)[2], int r) {
      u32 v = 0;
      EACH(i, 2) v |= (words[i].v[r] >> (fields[i] >> 8 & 255) & (1 << (fields[i] >> 16 & 255)) - 1) << (fields[i] >> 24);
      return v;
    };
    FOUR(q) EACH(r, N) low[q].v[r] = low[q].v[r] >> (f.low >> 8 & 255) & p.low_mask;
    if (p.high_mask) FOUR(q) EACH(r, N) low[q].v[r] |= (high[q].v[r] >> (f.high >> 8 & 255) + p.high_turn * q & p.high_mask) << 4;
    EACH(i, (N + 1) / 2) widen_pair<Float16>(scale[i], scale_of + 2 * i), widen_pair<Float16>(p.min_at ? min[i] : 0, min_of + 2 * i);
    if (p.group_scales) EACH(r, N) scale_of[r] *= float((signed char)number(f.scales, scales, r));
    if (p.group_mins) EACH(r, N) min_of[r] *= -float(number(f.mins, mins, r));
  }

  // code returns a code less the zero. As the last bits of 2^23 it is a float without a conversion, which is slow.
  DEVICE float code(const Packing& p, int r, int k) const {
    return __uint_as_float(__byte_perm(low[k / 4].v[r], p.two_to_23, 0x7440 + k % 4)) - float(0x800000 + p.zero);
  }
};

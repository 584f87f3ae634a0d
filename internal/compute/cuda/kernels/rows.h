// The frame of kernels that sum over each row, and then write it.
#pragma once
#include "team.h"

// RowValues are dense floats. A kernel for S = u16 takes halves and Float32 in any mixture.
struct RowValues {
  void* at;
  i64 dtype;

  template <class S> DEVICE auto get(i64 i) const {
    if constexpr (sizeof(S) > 2) {
      return ((const S*)at)[i];
    } else {  // no branch waits for the load, so that several can be in flight
      u32 bits = dtype == Float32 ? ((const u32*)at)[i] : ((const u16*)at)[i];
      return dtype == Float16 ? widen(Float16, bits) : __uint_as_float(bits << (dtype == BFloat16 ? 16 : 0));
    }
  }

  template <class S, class T> DEVICE void set(i64 i, T v) const {
    if constexpr (sizeof(S) > 2) ((S*)at)[i] = S(v);
    else if (dtype == Float32) ((float*)at)[i] = float(v);
    else ((u16*)at)[i] = narrow(dtype, float(v));
  }
};

template <class S> using Real = decltype(RowValues().get<S>(0));

// A team takes a whole row or, if rows are few and long, a part of one. Then it is a whole
// block, and the kernel is launched once for each of its folds, and once more.
struct RowSplit {
  double* partials;  // two for each fold and part, or null if rows are whole
  i64 rows, log_lanes, share, phase;
  Divisor parts;
};

// A Share is one team's part of a row. Positions count from the start of the row.
struct Share {
  const RowSplit& split;
  Team team;
  i64 row, part, n = 0;
  int turn = 0;

  DEVICE explicit Share(const RowSplit& split) : split(split), team(split.log_lanes), row(team.number) { part = split.parts.peel(row); }
  DEVICE bool exists() const { return row < split.rows; }
  DEVICE bool leads() const { return exists() && part == 0 && team.lane == 0; }
  DEVICE void span(i64 width) { n = exists() ? least(width - part * split.share, split.share) : 0; }

  template <class Load, class Use> DEVICE void each(Load load, Use use) const {
    i64 first = part * split.share;
    team.each(n, [&](i64 i) { return load(first + i); }, [&](i64 i, decltype(load(0)) v) { use(first + i, v); });
  }

  DEVICE double* partials(int which) const { return split.partials + ((2 * turn + which) * split.rows + row) * split.parts.value; }

  // fold has use gather the row into acc, which starts as merge's identity. It reports
  // false if only this part's is known so far, and then the kernel must end.
  template <int N, class Load, class Use, class Merge> DEVICE bool fold(double (&acc)[N], Load load, Use use, Merge merge) {
    bool done = split.partials && turn < split.phase, pending = split.partials && !done;
    if (!done) each(load, use);
#pragma unroll
    for (int which = 0; which < N; which++) {
#pragma unroll 1
      for (i64 k = team.lane; done && k < split.parts.value; k += team.lanes) acc[which] = merge(acc[which], partials(which)[k]);
      acc[which] = team.combine(acc[which], merge);
      if (pending && team.lane == 0) partials(which)[part] = acc[which];
    }
    turn++;
    return !pending;
  }

  template <int N, class Load, class Use> DEVICE bool sum(double (&acc)[N], Load load, Use use) {
    return fold(acc, load, use, [](double a, double b) { return a + b; });
  }

  // kept is for before a fold of one number. It returns what load gave at that fold's launch, since the last launch may write over it.
  template <class Load> DEVICE double kept(Load load) const {
    if (split.partials && turn < split.phase) return *partials(1);
    double v = exists() ? load() : 0;
    if (split.partials && leads()) *partials(1) = v;
    return v;
  }

  // greatest passes over NaN.
  template <class T, class Load> DEVICE bool greatest(T& top, Load load) {
    double acc[1] = {top};
    bool known = fold(acc, load, [&](i64, T v) { acc[0] = top = most(top, v); }, [](double a, double b) { return most(a, b); });
    top = T(acc[0]);
    return known;
  }
};

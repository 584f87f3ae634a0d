// Threads that share one row of work.
#pragma once
#include "walk.h"

// A Team is a power of two of neighbouring threads in a block of whole warps.
// Every thread of the block must reach each combine, so a team with no work
// goes through the motions and does not return early.
struct Team {
  int lanes, lane;
  i64 number;

  DEVICE explicit Team(i64 log_lanes)
      : lanes(1 << int(log_lanes)), lane(threadIdx.x & (lanes - 1)), number(thread_number() >> int(log_lanes)) {}

  // combine gives every lane the same result, if merge is commutative.
  template <class T, class Merge> DEVICE T combine(T v, Merge merge) const {
#pragma unroll 1
    for (int gap = least(lanes, 32) / 2; gap > 0; gap /= 2) v = merge(v, __shfl_xor_sync(~0u, v, gap));
    if (lanes <= 32) return v;
    __shared__ T warps[32];
    __syncthreads();  // the last call may still be reading
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = v;
    __syncthreads();
    const T* own = warps + (threadIdx.x - lane) / 32;
    v = own[0];
#pragma unroll 1
    for (int w = 1; w < lanes / 32; w++) v = merge(v, own[w]);
    return v;
  }

  template <class T> DEVICE T sum(T v) const {
    return combine(v, [](T a, T b) { return a + b; });
  }

  // each calls use(i, load(i)) for the lane's share of [0, n), with four loads in flight.
  template <class Load, class Use> DEVICE void each(i64 n, Load load, Use use) const {
#pragma unroll 1
    for (i64 i = lane; i < n; i += 4 * lanes) {
      decltype(load(i)) x[4];
      FOUR(j) x[j] = load(i + j * lanes < n ? i + j * lanes : i);
      FOUR(j) if (i + j * lanes < n) use(i + j * lanes, x[j]);
    }
  }
};

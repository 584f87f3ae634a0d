// Attention of few queries, as in decoding. A block takes a part of the keys, 128 at a step, for up to four
// queries of the heads that share them. A second kernel joins the parts. Keys out of reach are not read.
#include "attention.h"
#include "singles.h"

constexpr int step_keys = 128, most_width = 256;

// A Page has its keys and values as the operands do, but for a further step from group to group.
struct Page {
  const void* keys;
  const void* values;
  i64 key_step, value_step, origin, end, first_part;
};

struct SplitArgs {
  AttentionArgs of;
  Page pages[24];
  i64 count, parts, steps;  // of pages in this launch; of parts in all; of steps in a part
  i64 log_lanes;            // of threads across a value
  Divisor fours, own_parts, queries;
};

// part_at is where a query keeps a part: its results, and then its top and its sum.
DEVICE float* part_at(const SplitArgs& a, i64 position, i64 part) { return (float*)a.of.kept + (position * a.parts + part) * (a.of.outputs + 2); }

DEVICE void set_stats(const AttentionArgs& a, i64 position, float top, float sum) {
  float* stats = (float*)a.stats + 2 * position;
  stats[0] = sum == 0 ? 0 : top, stats[1] = sum == 0 ? 0 : 1 / sum;
}

DEVICE void set_result(const Place& p, i64 query, int column, float value, float sum) {
  store_single(p.a.of[Out].dtype, p.a.of[Out].data, p.index(Out, query, column), sum == 0 ? 0 : value * (1 / sum));
}

DEVICE float larger(float x, float y) { return fmaxf(x, y); }  // a NaN spoils the sum instead

// score_keys sets the scores of the keys from lo to hi of those at corner. Eight lanes take each key, and four keys at once.
DEVICE void score_keys(const AttentionArgs& a, const void* data, i64 corner, int lo, int hi, const Quad<float> (&queries)[4][most_width / 4], Quad<float>* scores) {
  float dots[4][4] = {};
  u32 thread = afresh(threadIdx.x);
  ROLLED for (int k = thread % 8; k < int(a.width) / 4; k += 8) {
    i64 at[4];
    Quad<float> keys[4];
    FOUR(j) at[j] = corner + most(lo, least<int>(thread / 8 + 32 * j, hi - 1)) * a.of[Key].row + 4 * k;
    load_quads(a.of[Key].dtype, data, at, keys);
    FOUR(r) {
      Quad<float> q = queries[r][k];
      FOUR(j) FOUR(i) dots[j][r] = fmaf(q.v[i], keys[j].v[i], dots[j][r]);
    }
  }
  ROLLED for (int gap = 4; gap > 0; gap /= 2) FOUR(j) FOUR(r) dots[j][r] += __shfl_xor_sync(~0u, dots[j][r], gap);
  if (thread % 8 == 0) FOUR(j) scores[thread / 8 + 32 * j] = {{dots[j][0], dots[j][1], dots[j][2], dots[j][3]}};
}

// add_values shrinks a thread's sums and adds to them. It has four columns, for one of some stripes of the keys.
DEVICE void add_values(const SplitArgs& a, const void* data, i64 corner, int lo, int hi, const Quad<float>* weights, Quad<float> shrinks, Quad<float> (&sums)[4][256]) {
  int thread = afresh(threadIdx.x), stripes = 256 >> a.log_lanes, column = 4 * (thread & (1 << a.log_lanes) - 1);
  Quad<float> own[4];
  FOUR(r) own[r] = sums[r][thread];
  FOUR(r) FOUR(i) own[r].v[i] *= shrinks.v[r];
  ROLLED for (int key = thread >> a.log_lanes; key < hi && column < a.of.outputs; key += 4 * stripes) {
    i64 at[4];
    Quad<float> values[4];
    FOUR(j) at[j] = corner + most(lo, least(key + j * stripes, hi - 1)) * a.of.of[Value].row + column;
    load_quads(a.of.of[Value].dtype, data, at, values);
    FOUR(j) if (int n = key + j * stripes; n >= lo && n < hi) {
      Quad<float> w = weights[n];
      FOUR(r) FOUR(i) own[r].v[i] = fmaf(w.v[r], values[j].v[i], own[r].v[i]);
    }
  }
  FOUR(r) sums[r][thread] = own[r];
}

KERNEL(attend_part, SplitArgs, RESIDENT(3)) {
  __shared__ Quad<float> queries[4][most_width / 4], weights[step_keys], shrinks, sums[4][256];
  const AttentionArgs& of = a.of;
  i64 rest = blockIdx.x;
  int four = a.fours.peel(rest), part = a.own_parts.peel(rest) + a.pages[0].first_part, group = rest, p = 0;
  while (p + 1 < a.count && a.pages[p + 1].first_part <= part) p++;

  // Each of the first four warps has a query.
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, rows = of.group.value * of.queries;
  bool owns = warp < 4 && 4 * four + warp < rows;
  rest = least(4 * four + warp % 4, rows - 1);
  int query = a.queries.peel(rest), head = group * of.group.value + rest;
  if (warp < 4) {
    Place place(of, head);
    ROLLED for (int k = lane; k < of.width; k += 32) {
      ((float*)queries[warp])[k] = load_single(of.of[Query].dtype, of.of[Query].data, place.index(Query, query, k)) * float(of.scale);
    }
  }
  FOUR(r) sums[r][threadIdx.x] = {};

  float top = -infinity(), sum = 0;
  ROLLED for (int step = 0; step < a.steps; step++) {
    const Page& page = a.pages[afresh(p)];
    i64 offset = ((part - page.first_part) * a.steps + step) * step_keys, first = page.origin + offset;
    auto inside = [&](i64 key) { return int(most<i64>(0, least<i64>(key - first, step_keys))); };
    int lo = inside(of.back), hi = inside(least(page.end, of.queries - 1 + of.ahead));
    if (lo >= hi) continue;
    __syncthreads();
    score_keys(of, page.keys, Place(of, afresh(head)).index(Key, offset, 0) + group * page.key_step, lo, hi, queries, weights);
    __syncthreads();
    if (warp < 4) {
      Place place(of, afresh(head));
      float before = top, added = 0;
      ROLLED for (int j = lane; j < step_keys; j += 32) {
        float& score = weights[j].v[warp];
        i64 key = first + j;
        if (j >= hi || key < query + of.back || key >= query + of.ahead || !place.admits(query, key)) score = -infinity();
        else if (of.of[Bias].data) score += load_single(of.of[Bias].dtype, of.of[Bias].data, place.index(Bias, query, key));
        top = larger(top, score);
      }
      top = Team(5).combine(top, larger);
      float shift = top == -infinity() ? 0 : top, shrink = exp(before - shift);
      ROLLED for (int j = lane; j < step_keys; j += 32) added += weights[j].v[warp] = exp(weights[j].v[warp] - shift);
      sum = sum * shrink + Team(5).sum(added);
      if (lane == 0) shrinks.v[warp] = shrink;
    }
    __syncthreads();
    add_values(a, page.values, Place(of, afresh(head)).index(Value, offset, 0) + group * page.value_step, lo, hi, weights, shrinks, sums);
  }
  __syncthreads();

  if (!owns) return;
  Place place(of, afresh(head));
  float* kept = part_at(a, place.position(query), part);
  ROLLED for (int k = lane; k < of.outputs; k += 32) {
    float value = 0;
#pragma unroll 4
    for (int s = 0; s < 256 >> a.log_lanes; s++) value += ((float*)sums[warp])[(4 * s << a.log_lanes) + k];
    if (a.parts == 1) set_result(place, query, k, value, sum);
    else kept[k] = value;
  }
  if (lane > 0) return;
  if (a.parts == 1) set_stats(of, place.position(query), top, sum);
  else kept[of.outputs] = top, kept[of.outputs + 1] = sum;
}

// A block joins 32 columns of a query's parts, with a warp for every eighth part.
KERNEL(join_parts, SplitArgs, 256) {
  __shared__ float2 stripes[8][32];
  i64 position = blockIdx.x;
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, outputs = a.of.outputs, column = 32 * a.of.chunks.peel(position) + lane;
  float top = -infinity(), value = 0, sum = 0;
  ROLLED for (i64 part = threadIdx.x; part < a.parts; part += 256) top = larger(top, part_at(a, position, part)[outputs]);
  top = Team(8).combine(top, larger);
#pragma unroll 4
  for (i64 part = warp; part < a.parts; part += 8) {
    const float* kept = part_at(a, position, part);
    float weight = exp(kept[outputs] - (top == -infinity() ? 0 : top));
    value = fmaf(weight, kept[least(column, outputs - 1)], value), sum = fmaf(weight, kept[outputs + 1], sum);
  }
  stripes[warp][lane] = {value, sum};
  __syncthreads();
  if (warp > 0 || column >= outputs) return;
  for (int s = 1; s < 8; s++) value += stripes[s][lane].x, sum += stripes[s][lane].y;
  if (column == 0) set_stats(a.of, position, top, sum);
  i64 query = a.queries.peel(position);
  set_result(Place(a.of, position), query, column, value, sum);
}

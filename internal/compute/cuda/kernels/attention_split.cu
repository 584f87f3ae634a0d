// Attention of few queries, as in decoding. A block takes 128 keys, for up to four queries of the heads
// that share them, and a second kernel joins the parts. Keys out of reach are not read, and their parts
// add nothing, so room to spare in the last page does not change the result.
#include "attention.h"
#include "singles.h"

constexpr int part_keys = 128, most_width = 256;

// A Page has its keys and values as the operands do, but for a further step from group to group.
struct Page {
  const void* keys;
  const void* values;
  i64 key_step, value_step, origin, end, first_part;
};

struct SplitArgs {
  AttentionArgs of;
  Page pages[24];
  i64 count, parts, log_lanes;  // of pages in this launch; of parts in all; of threads across a value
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

KERNEL(attend_part, SplitArgs, RESIDENT(3)) {
  __shared__ Quad<float> queries[4][most_width / 4], weights[part_keys], sums[4][256];
  const AttentionArgs& of = a.of;
  i64 group = blockIdx.x, four = a.fours.peel(group), part = a.own_parts.peel(group) + a.pages[0].first_part;
  int p = 0, width = of.width, outputs = of.outputs;
  while (p + 1 < a.count && a.pages[p + 1].first_part <= part) p++;
  const Page& page = a.pages[p];

  // Each of the first four warps has a query. All share the keys from lo to hi of the part.
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  i64 rows = of.group.value * of.queries, within = least(4 * four + warp % 4, rows - 1);
  int query = a.queries.peel(within), head = group * of.group.value + within;
  Place place(of, head);
  i64 offset = (part - page.first_part) * part_keys, first = page.origin + offset;
  auto inside = [&](i64 key) { return int(most<i64>(0, least<i64>(key - first, part_keys))); };
  int lo = inside(place.back), hi = inside(least(page.end, of.queries - 1 + place.ahead));
  if (warp < 4) {
    ROLLED for (int k = lane; k < width; k += 32) {
      ((float*)queries[warp])[k] = load_single(of.of[Query].dtype, of.of[Query].data, place.index(Query, query, k)) * float(of.scale);
    }
  }
  __syncthreads();

  // Eight lanes take each key, and four keys at once.
  if (lo < hi) {
    float dots[4][4] = {};
    i64 rows_at[4], at[4];
    FOUR(j) rows_at[j] = place.index(Key, offset + most(lo, least<int>(threadIdx.x / 8 + 32 * j, hi - 1)), 0) + group * page.key_step;
    ROLLED for (int k = lane % 8; k < width / 4; k += 8) {
      Quad<float> keys[4];
      FOUR(j) at[j] = rows_at[j] + 4 * k;
      load_quads(of.of[Key].dtype, page.keys, at, keys);
      FOUR(r) {
        Quad<float> q = queries[r][k];
        FOUR(j) FOUR(i) dots[j][r] = fmaf(q.v[i], keys[j].v[i], dots[j][r]);
      }
    }
    ROLLED for (int gap = 4; gap > 0; gap /= 2) FOUR(j) FOUR(r) dots[j][r] += __shfl_xor_sync(~0u, dots[j][r], gap);
    if (lane % 8 == 0) FOUR(j) weights[threadIdx.x / 8 + 32 * j] = {{dots[j][0], dots[j][1], dots[j][2], dots[j][3]}};
  }
  __syncthreads();

  float top = -infinity(), sum = 0;
  if (warp < 4) {
    Place place(of, afresh(head));
    ROLLED for (int j = lane; j < part_keys; j += 32) {
      float& score = weights[j].v[warp];
      i64 key = first + j;
      if (j >= hi || key < query + place.back || key >= query + place.ahead || !place.admits(query, key)) score = -infinity();
      else if (of.of[Bias].data) score += load_single(of.of[Bias].dtype, of.of[Bias].data, place.index(Bias, query, key));
      top = larger(top, score);
    }
    Team team(5);
    top = team.combine(top, larger);
    ROLLED for (int j = lane; j < part_keys; j += 32) sum += weights[j].v[warp] = exp(weights[j].v[warp] - (top == -infinity() ? 0 : top));
    sum = team.sum(sum);
  }
  __syncthreads();

  // A thread takes four columns of the values, for one of some stripes of the keys.
  int stripes = 256 >> a.log_lanes, column = 4 * (threadIdx.x & (1 << a.log_lanes) - 1);
  Quad<float> own[4] = {};
  i64 corner = Place(of, afresh(head)).index(Value, offset, column) + group * page.value_step;
  ROLLED for (int key = threadIdx.x >> a.log_lanes; key < hi && lo < hi && column < outputs; key += 4 * stripes) {
    i64 at[4];
    Quad<float> values[4];
    FOUR(j) at[j] = corner + most(lo, least(key + j * stripes, hi - 1)) * of.of[Value].row;
    load_quads(of.of[Value].dtype, page.values, at, values);
    FOUR(j) if (int n = key + j * stripes; n >= lo && n < hi) {
      Quad<float> w = weights[n];
      FOUR(r) FOUR(i) own[r].v[i] = fmaf(w.v[r], values[j].v[i], own[r].v[i]);
    }
  }
  FOUR(r) sums[r][threadIdx.x] = own[r];
  __syncthreads();

  if (warp >= 4 || 4 * four + warp >= rows) return;
  Place target(of, afresh(head));
  float* kept = part_at(a, target.position(query), part);
  ROLLED for (int k = lane; k < outputs; k += 32) {
    float value = 0;
#pragma unroll 4
    for (int s = 0; s < stripes; s++) value += ((float*)sums[warp])[(4 * s << a.log_lanes) + k];
    if (a.parts == 1) set_result(target, query, k, value, sum);
    else kept[k] = value;
  }
  if (lane > 0) return;
  if (a.parts == 1) set_stats(of, target.position(query), top, sum);
  else kept[outputs] = top, kept[outputs + 1] = sum;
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

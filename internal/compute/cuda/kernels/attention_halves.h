// Attention and its gradients on tensor cores, for halves and heads of up to D.
//
// A block has four warps. Each keeps 16 rows in registers, of queries or of keys, and the other side
// passes by in tiles of N rows, of which the next loads while one is in use. Each result has one
// warp, which adds its terms in order. Rows are aligned to 16 bytes, and lengths and their strides are under 2^29.
#pragma once
#include "attention.h"
#include "tensor_cores.h"

DEVICE float minus_infinity() { return __uint_as_float(0xff800000); }

DEVICE float fast_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}

// The first of the warp's rows in the block, the first of the lane's two in the warp, and the first of its two in 8 columns.
DEVICE int warp_row() { return threadIdx.x / 32 * 16; }
DEVICE int lane_row() { return lane_number() / 4; }
DEVICE int lane_column() { return threadIdx.x % 4 * 2; }

template <class Merge> DEVICE float across_row(float x, Merge merge) {
  x = merge(x, __shfl_xor_sync(~0u, x, 1));
  return merge(x, __shfl_xor_sync(~0u, x, 2));
}

DEVICE bool has_masks(const AttentionArgs& a) { return a.of[Allow].data || a.of[Hide].data; }

// Bits say, for a run of keys or for a lane's scores, which are seen and which dropout keeps.
struct Bits {
  u32 seen, kept;
};

DEVICE u32 low_bits(int n) { return n <= 0 ? 0 : n >= 32 ? ~0u : (1u << n) - 1; }

// flags has a bit for each of so many Bools.
DEVICE u32 flags(const u8* from, i64 stride, int count) {
  u32 set = 0;
  if (stride == 1 && (u64(from) | count) % 4 == 0) {
#pragma unroll 4
    for (int j = 0; j < count; j += 4) set |= (*(const u32*)(from + j) * 0x01020408 >> 24) << j;
  } else {
#pragma unroll 4
    for (int j = 0; j < count; j++) set |= u32(from[j * stride]) << j;
  }
  return set;
}

// bits_of is for a query, and so many keys from first on.
DEVICE Bits bits_of(const AttentionArgs& a, int head, int query, int first, int count) {
  Bits b = {low_bits(least(least(int(a.end), query + int(a.ahead)) - first, count)) & ~low_bits(query + int(a.back) - first), 0};
  if (query >= int(a.queries)) b.seen = 0;
  if (b.seen && has_masks(a)) {
    Place place(a, afresh(head));
    int present = least(count, int(a.end) - first);
    ROLLED for (int o = Allow; o <= Hide; o++) {
      if (!a.of[o].data) continue;
      u32 set = flags((const u8*)a.of[o].data + (o == Allow ? place.index(Allow, query, first) : place.index(Hide, query, first)), a.of[o].col, present);
      b.seen &= o == Allow ? set : ~set;
    }
  }
  if (b.seen && a.drops) {
    u64 draw = a.first_draw + (afresh(head) * a.queries + query) * a.keys + first, kept = 0;
    int skipped = draw % 4;
    ROLLED for (int j = 0; j < skipped + count; j += 4) {
      Quad<u32> four = a.stream.block((draw + j) / 4);
      u32 own = 0;
      FOUR(i) own |= u32(four.v[i] >= a.threshold) << i;
      kept |= u64(own) << j;
    }
    b.kept = u32(kept >> skipped) & low_bits(count);
  }
  return b;
}

// Scores are a warp's 16 rows by N columns. Its rows are queries, or if turned, keys.
template <int N, bool turned> struct Scores {
  float s[N / 8][4] = {};
  u32 kept = 0;

  DEVICE static constexpr u32 bit(int j, int i) { return 1u << (turned ? j + 16 * (i % 2) + 8 * (i / 2) : j % (N / 16) * 8 + j / (N / 16) * 4 + i); }
  DEVICE bool drops(int j, int i) const { return !(kept & bit(j, i)); }

  // finish makes scores of the products, with -inf for what is hidden. The scale is not fused with
  // what follows, so that each pass has the same scores.
  DEVICE void finish(const AttentionArgs& a, int head, int query, int key) {
    EACH(j, N / 8) FOUR(i) s[j][i] = __fmul_rn(s[j][i], float(a.scale));
    if (a.of[Bias].data) add_bias(a, head, query, key);
    constexpr int queries = turned ? N : 16, keys = turned ? 16 : N;
    if (!has_masks(a) && !a.drops && query + queries <= int(a.queries) && key >= query + queries - 1 + int(a.back) &&
        key + keys <= least(int(a.end), query + int(a.ahead))) return;
    Bits own = turned ? bits_by_key(a, head, query, key) : bits_by_query(a, head, query, key);
    kept = own.kept;
    EACH(j, N / 8) FOUR(i) if (!(own.seen & bit(j, i))) s[j][i] = minus_infinity();
  }

  DEVICE void add_bias(const AttentionArgs& a, int head, int query, int key) {
    Place place(a, afresh(head));
    Quad<float> bias[N / 8];  // in local memory, which keeps the code small
    const HeadMatrices& m = a.of[Bias];
    ROLLED for (int j = 0; j < N / 8; j++) {
      i64 at[4];
      FOUR(i) {
        int row = lane_row() + i / 2 * 8, column = 8 * j + lane_column() + i % 2;
        at[i] = place.index(Bias, least(query + (turned ? column : row), int(a.queries) - 1), least(key + (turned ? row : column), int(a.keys) - 1));
      }
      if (m.dtype == Float32) {
        load_four_of<float>(m.data, at, bias[j].v);
      } else {
        FOUR(i) bias[j].v[i] = widen(m.dtype, ((const u16*)m.data)[at[i]]);
      }
    }
    EACH(j, N / 8) FOUR(i) s[j][i] += bias[j].v[i];
  }

  // In these each lane finds the bits of runs of keys, which share their random numbers, and then collects its own.
  DEVICE static Bits bits_by_query(const AttentionArgs& a, int head, int query, int key) {
    Bits run = bits_of(a, head, query + lane_number() % 16, key + lane_number() / 16 * (N / 2), N / 2), own = {};
    FOUR(i) {
      auto collect = [&](u32 word) { return (__shfl_sync(~0u, word, lane_row() + 8 * i) >> lane_column() & 0x03030303) << 2 * i; };
      own.seen |= collect(run.seen), own.kept |= collect(run.kept);
    }
    return own;
  }

  DEVICE static Bits bits_by_key(const AttentionArgs& a, int head, int query, int key) {
    Bits runs = {}, own = {};
    ROLLED for (int i = 0; i < 2 && 2 * lane_number() < N; i++) {
      Bits run = bits_of(a, head, query + 2 * lane_number() + i, key, 16);
      runs.seen |= run.seen << 16 * i, runs.kept |= run.kept << 16 * i;
    }
    ROLLED for (int j = 0; j < N / 8; j++) {
      auto collect = [&](u32 word) { return (__shfl_sync(~0u, word, 4 * j + threadIdx.x % 4) >> lane_row() & 0x01010101) << j; };
      own.seen |= collect(runs.seen), own.kept |= collect(runs.kept);
    }
    return own;
  }
};

// A Rows is one matrix of an operand.
struct Rows {
  const u8* data;
  int stride, width;  // the first in bytes

  DEVICE Rows(const Place& p, int o, i64 width, i64 origin = 0)
      : data((const u8*)p.a.of[o].data + 2 * p.index(o, -origin, 0)), stride(2 * p.a.of[o].row), width(width) {}

  // request starts to load the rows from first on, with zeros for those from end on, and for those that are not wanted.
  template <int N, int D, class Wanted> DEVICE void request(Tile<N, D>& tile, int first, int end, Wanted wanted) const {
    constexpr int across = D / 8, down = 128 / across;
    u32 thread = afresh(threadIdx.x);
    int row = thread / across, column = thread % across * 8;
    u32 to = shared_address(&tile.at[row][column]);
    const u8* from = data + (column < width ? 2 * column : 0);
    int present = column < width ? end - first - row : 0;
    EACH(i, N / down) {
      int own = least(first + row + i * down, end - 1);
      start_copy<16>(to + i * down * sizeof tile.at[0], from + i64(own) * stride, i * down < present && wanted(own));
    }
  }
  template <int N, int D> DEVICE void request(Tile<N, D>& tile, int first, int end) const {
    request(tile, first, end, [](int) { return true; });
  }

  // load gives the lane's share of 16 rows, as As. Its own two rows are zeros unless they are present.
  template <int K> DEVICE void load(u32 (&a)[K][4], int row, bool first_present, bool second_present) const {
    EACH(r, 2) {
      const u32* from = (const u32*)(data + i64(row + 8 * r) * stride + 2 * lane_column());
      int end = (r ? second_present : first_present) ? width : 0;
      EACH(j, 2 * K) a[j / 2][j % 2 * 2 + r] = 8 * j < end ? from[4 * j] : 0;
    }
  }
};

// store_row writes the lane's share of the first or second of its rows, times a factor.
template <int dtype, int J> DEVICE void store_row(void* data, i64 stored_as, i64 at, int width, const float (&c)[J][4], int r, float factor) {
  if (at += lane_column(); stored_as == Float32) {
    EACH(j, J) if (8 * j < width) ((float2*)((float*)data + at))[4 * j] = {c[j][2 * r] * factor, c[j][2 * r + 1] * factor};
  } else {
    EACH(j, J) if (8 * j < width) ((u32*)((u16*)data + at))[4 * j] = narrow_pair<dtype>(c[j][2 * r] * factor, c[j][2 * r + 1] * factor);
  }
}

template <int dtype, int J> DEVICE void store_rows(const Place& p, int o, int row, i64 end, i64 width, const float (&c)[J][4], float factor) {
  const HeadMatrices& m = p.a.of[o];
  EACH(r, 2) if (m.data && row + 8 * r < end) store_row<dtype>(m.data, m.dtype, p.index(o, row + 8 * r, 0), width, c, r, factor);
}

// times_rows adds to c the products of a's rows and b's.
template <int dtype, int N, int D> DEVICE void times_rows(float (&c)[N / 8][4], const u32 (&a)[D / 16][4], const Tile<N, D>& b) {
  EACH(k, D / 16) EACH(j, N / 16) {
    u32 r[4];
    b.load_b_rows(r, 16 * j, 16 * k);
    mma<dtype>(c[2 * j], a[k], r[0], r[1]), mma<dtype>(c[2 * j + 1], a[k], r[2], r[3]);
  }
}

// times adds p times b to c. Two neighbouring Cs, once rounded, are one A.
template <int dtype, int N, int D> DEVICE void times(float (&c)[D / 8][4], const float (&p)[N / 8][4], const Tile<N, D>& b) {
  EACH(k, N / 16) {
    u32 a[4], r[4];
    FOUR(i) a[i] = narrow_pair<dtype>(p[2 * k + i / 2][i % 2 * 2], p[2 * k + i / 2][i % 2 * 2 + 1]);
    EACH(j, D / 16) {
      b.load_b_columns(r, 16 * k, 16 * j);
      mma<dtype>(c[2 * j], a, r[0], r[1]), mma<dtype>(c[2 * j + 1], a, r[2], r[3]);
    }
  }
}

// A QueryBlock is 64 queries of a head, and the keys of this page that any of them can reach.
template <int N, int D> struct QueryBlock {
  int top, head;
  Place place;
  int first, end;
  Rows keys, values;
  Tile<N, D>* tiles;  // keys and values, twice

  // The last queries go first, since if attention is causal they take longest.
  DEVICE QueryBlock(const AttentionArgs& a, Tile<N, D>* tiles)
      : top(64 * (a.down.value - 1 - blockIdx.x % u32(a.down.value))), head(blockIdx.x / u32(a.down.value)), place(a, head),
        first(most(int(a.origin), top + int(a.back))), end(least(int(a.end), least(top + 64, int(a.queries)) - 1 + int(a.ahead))),
        keys(place, Key, a.width, a.origin), values(place, Value, a.outputs, a.origin), tiles(tiles) {}

  DEVICE void request(int key, int turn) const {
    if (key < end) keys.request(tiles[turn], key, end), values.request(tiles[turn + 1], key, end);
  }

  // each_tile follows request(first, 0).
  template <class Use> DEVICE void each_tile(Use use) const {
    ROLLED for (int key = first, turn = 0; key < end; key += N, turn ^= 2) {
      await_copies();
      __syncthreads();  // these tiles are full, and no warp still reads the others
      request(key + N, turn ^ 2);
      use(key, tiles[turn], tiles[turn + 1]);
    }
  }
};

template <int dtype, int N, int D> DEVICE void attend(const AttentionArgs& a) {
  __shared__ Tile<N, D> tiles[4];
  QueryBlock<N, D> block(a, tiles);
  block.request(block.first, 0);
  int query = block.top + warp_row(), row = query + lane_row(), outputs = a.outputs;
  u32 queries[D / 16][4];
  Rows(block.place, Query, a.width).load(queries, row, row < a.queries, row + 8 < a.queries);

  // Between pages, a query keeps its results, and then its top and its sum.
  auto kept = [&](int r) { return block.place.position(row + 8 * r) * (outputs + 2); };
  float out[D / 8][4] = {}, tops[2] = {minus_infinity(), minus_infinity()}, sums[2] = {};
  EACH(r, 2) if (a.origin > 0 && row + 8 * r < a.queries) {
    const float* own = (const float*)a.kept + kept(r);
    tops[r] = own[outputs], sums[r] = lane_column() == 0 ? own[outputs + 1] : 0;
    EACH(j, D / 8) EACH(i, 2) if (8 * j < outputs) out[j][2 * r + i] = own[8 * j + lane_column() + i];
  }

  block.each_tile([&](int key, const Tile<N, D>& keys, const Tile<N, D>& values) {
    Scores<N, false> p;
    times_rows<dtype>(p.s, queries, keys);
    p.finish(a, block.head, query, key);
    EACH(r, 2) {
      float top = tops[r];
      EACH(j, N / 8) top = fmaxf(top, fmaxf(p.s[j][2 * r], p.s[j][2 * r + 1]));  // a NaN spoils the sum instead
      top = across_row(top, [](float x, float y) { return fmaxf(x, y); });
      float shift = top == minus_infinity() ? 0 : top, shrink = fast_exp(tops[r] - shift);
      tops[r] = top, sums[r] *= shrink;
      EACH(j, D / 8) EACH(i, 2) out[j][2 * r + i] *= shrink;
      EACH(j, N / 8) EACH(i, 2) sums[r] += p.s[j][2 * r + i] = fast_exp(p.s[j][2 * r + i] - shift);
    }
    if (a.drops) EACH(j, N / 8) FOUR(i) if (p.drops(j, i)) p.s[j][i] = 0;
    times<dtype>(out, p.s, values);
  });

  Place place(a, afresh(block.head));
  bool last = a.end == a.keys;
  EACH(r, 2) {
    float sum = across_row(sums[r], [](float x, float y) { return x + y; }), share = sum == 0 ? 0 : 1 / sum;
    if (row + 8 * r >= a.queries) continue;
    float* stats = last ? (float*)a.stats + 2 * place.position(row + 8 * r) : (float*)a.kept + kept(r) + outputs;
    if (lane_column() == 0) stats[0] = last && sum == 0 ? 0 : tops[r], stats[1] = last ? share : sum;
    if (sum == 0) EACH(j, D / 8) out[j][2 * r] = out[j][2 * r + 1] = 0;  // even of NaN
    store_row<dtype>(last ? a.of[Out].data : a.kept, last ? dtype : Float32, last ? place.index(Out, row + 8 * r, 0) : kept(r), outputs, out, r,
                     last ? share * float(a.gain) : 1);
  }
}

// query_grads keeps each result's product with its gradient, as attention_means does, and sets the target if there is one.
template <int dtype, int N, int D> DEVICE void query_grads(const AttentionArgs& a) {
  __shared__ Tile<N, D> tiles[4];
  QueryBlock<N, D> block(a, tiles);
  if (!a.of[Target].data) block.end = block.first;
  block.request(block.first, 0);
  int query = block.top + warp_row(), row = query + lane_row();
  float tops[2] = {}, shares[2] = {}, means[2];
  EACH(r, 2) if (row + 8 * r < a.queries) {
    const float* stats = (const float*)a.stats + 2 * block.place.position(row + 8 * r);
    tops[r] = stats[0], shares[r] = stats[1];
  }
  u32 queries[D / 16][4], grads[D / 16][4], outs[D / 16][4];
  Rows(block.place, Query, a.width).load(queries, row, row < a.queries, row + 8 < a.queries);
  Rows(block.place, Grad, a.outputs).load(grads, row, shares[0] != 0, shares[1] != 0);
  Rows(block.place, Out, a.outputs).load(outs, row, shares[0] != 0, shares[1] != 0);
  // The means are the diagonal of a product like that with the values, so the two cancel where one key has all the weight.
  EACH(r, 2) {
    float c[4] = {};
    EACH(k, D / 16) mma<dtype>(c, grads[k], outs[k][r], outs[k][r + 2]);
    means[r] = __shfl_sync(~0u, lane_row() % 2 ? c[2 * r + 1] : c[2 * r], 4 * lane_row() + lane_row() / 2);
    if (lane_column() == 0 && row + 8 * r < a.queries) ((float*)a.kept)[block.place.position(row + 8 * r)] = means[r];
  }

  float sums[D / 8][4] = {};
  block.each_tile([&](int key, const Tile<N, D>& keys, const Tile<N, D>& values) {
    Scores<N, false> p;
    times_rows<dtype>(p.s, queries, keys);
    p.finish(a, block.head, query, key);
    float d[N / 8][4] = {}, gain = a.gain;
    times_rows<dtype>(d, grads, values);
    if (a.drops) EACH(j, N / 8) FOUR(i) if (p.drops(j, i)) d[j][i] = 0;
    EACH(j, N / 8) FOUR(i) d[j][i] = fast_exp(p.s[j][i] - tops[i / 2]) * shares[i / 2] * (d[j][i] * gain - means[i / 2]);
    times<dtype>(sums, d, keys);
  });
  store_rows<dtype>(Place(a, afresh(block.head)), Target, row, a.queries, a.width, sums, a.scale);
}

// key_grads follows query_grads. A block takes 64 keys, and each head of their group in turn. It sets
// the target to the keys' gradient, and Out to the values'.
template <int dtype, int N, int D> DEVICE void key_grads(const AttentionArgs& a) {
  __shared__ Tile<N, D> queries[2], grads[2];
  __shared__ Quad<float> stats[2][N];  // each query's top, share and mean
  int top = 64 * (blockIdx.x % u32(a.across.value)), head = blockIdx.x / u32(a.across.value) * a.group.value;
  int key = top + warp_row(), row = key + lane_row();
  Place place(a, head);
  int first = most(0, top - int(a.ahead) + 1), end = least(int(a.queries), top + 64 - int(a.back));
  u32 keys[D / 16][4], values[D / 16][4];
  Rows(place, Key, a.width).load(keys, row, row < a.keys, row + 8 < a.keys);
  Rows(place, Value, a.outputs).load(values, row, row < a.keys, row + 8 < a.keys);
  float key_sums[D / 8][4] = {}, value_sums[D / 8][4] = {};

  ROLLED do {
    Place own(a, head);
    Rows query_rows(own, Query, a.width), grad_rows(own, Grad, a.outputs);
    ROLLED for (int query = first - N, turn = 0; query < end; query += N, turn ^= 1) {
      await_copies();
      __syncthreads();
      if (int next = query + N; next < end) {
        const float *pairs = (const float*)a.stats + 2 * afresh(head) * a.queries, *means = (const float*)a.kept + afresh(head) * a.queries;
        // A query that sees nothing gives nothing, even if its gradient is NaN. Only a mask can hide all of those in reach.
        bool blinds = has_masks(a) || a.of[Bias].data;
        query_rows.request(queries[turn ^ 1], next, end);
        grad_rows.request(grads[turn ^ 1], next, end, [&](int i) { return blinds ? pairs[2 * i + 1] != 0 : i + int(a.back) < int(a.keys); });
        if (int i = next + threadIdx.x; threadIdx.x < N) {
          int at = least(i, end - 1);
          EACH(n, 3) start_copy<4>(shared_address(&stats[turn ^ 1][threadIdx.x].v[n]), n < 2 ? pairs + 2 * at + n : means + at, i < end);
        }
      }
      if (query < first) continue;
      Scores<N, true> p;
      times_rows<dtype>(p.s, keys, queries[turn]);
      p.finish(a, head, query, key);
      float d[N / 8][4] = {}, gain = a.gain;
      times_rows<dtype>(d, values, grads[turn]);
      if (a.drops) EACH(j, N / 8) FOUR(i) if (p.drops(j, i)) d[j][i] = 0;
      EACH(j, N / 8) EACH(c, 2) {
        Quad<float> of = stats[turn][8 * j + lane_column() + c];
        EACH(r, 2) {
          float &weight = p.s[j][2 * r + c], &slope = d[j][2 * r + c];
          weight = fast_exp(weight - of.v[0]) * of.v[1], slope = weight * (slope * gain - of.v[2]);
        }
      }
      if (a.drops) EACH(j, N / 8) FOUR(i) if (p.drops(j, i)) p.s[j][i] = 0;
      times<dtype>(value_sums, p.s, grads[turn]);
      times<dtype>(key_sums, d, queries[turn]);
    }
  } while (u32(++head) % u32(a.group.value) != 0);
  Place target(a, afresh(head - 1));
  row = afresh(key) + lane_row();
  store_rows<dtype>(target, Target, row, a.keys, a.width, key_sums, a.scale);
  store_rows<dtype>(target, Out, row, a.keys, a.outputs, value_sums, a.gain);
}

// The launch bounds leave registers for so many blocks on a multiprocessor.
#define WARPS(blocks) 128, blocks

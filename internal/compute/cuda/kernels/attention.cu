// Attention and its gradients, a square tile of scores at a time.
//
// A block has 256 threads. Thread (y, x) has rows y + 16i and columns x + 16j of a tile,
// so the 16 threads that share a row are neighbours. Each result has one block, which
// adds its terms in order.
#include "attention.h"

constexpr int side = 64;

// A gradient is of the operand wanted. Each of its matrices is a line of heads, whose terms it adds.
struct AttentionGradArgs {
  AttentionArgs of;
  i64 wanted, sharers;
  Walk heads;
};

#define SQUARE(i, j) FOUR(i) FOUR(j)

DEVICE int row_of(int i) { return threadIdx.x / 16 + 16 * i; }
DEVICE int column_of(int j) { return threadIdx.x % 16 + 16 * j; }

// add_product adds left(row, k) * right(column, k) to sums, for each k in order. An operand
// that is along the depth has neighbouring threads fetch neighbouring k.
template <class T, class Left, class Right>
DEVICE void add_product(T (&sums)[4][4], T* slabs, i64 depth, Left left, Right right, bool right_along_depth) {
  constexpr int slab = 64 / sizeof(T), stride = side + 1;
  T *lefts = slabs, *rights = slabs + slab * stride;
#pragma unroll 1
  for (i64 first = 0; first < depth; first += slab) {
    int count = least<i64>(slab, depth - first);
    __syncthreads();
#pragma unroll 1
    for (int e = threadIdx.x; e < slab * side; e += 256) {
      int i = e / slab, k = e % slab;
      if (k < count) lefts[k * stride + i] = left(i, first + k);
      if (!right_along_depth) i = e % side, k = e / side;
      if (k < count) rights[k * stride + i] = right(i, first + k);
    }
    __syncthreads();
#pragma unroll 2
    for (int k = 0; k < count; k++) {
      T x[4], y[4];
      FOUR(i) x[i] = lefts[k * stride + row_of(i)], y[i] = rights[k * stride + column_of(i)];
      SQUARE(i, j) sums[i][j] = fma(x[i], y[j], sums[i][j]);
    }
  }
}

template <class T> struct Scratch {
  T tile[side][side + 1], slabs[2 * 64 / sizeof(T) * (side + 1)];
};

template <class T> struct Head : Place {
  DEVICE Head(const AttentionArgs& a, i64 head) : Place(a, head) {}

  DEVICE T get(int o, i64 i, i64 j) const {
    const HeadMatrices& m = a.of[o];
    return m.dtype > Float64 ? widen(m.dtype, ((const u16*)m.data)[index(o, i, j)]) : ((const T*)m.data)[index(o, i, j)];
  }

  DEVICE void set(int o, i64 i, i64 j, T v) const {
    const HeadMatrices& m = a.of[o];
    if (m.dtype > Float64) ((u16*)m.data)[index(o, i, j)] = narrow(m.dtype, v);
    else ((T*)m.data)[index(o, i, j)] = v;
  }

  // These give zeros outside the operand.
  DEVICE T query(i64 i, i64 k) const { return i < a.queries && k < a.width ? get(Query, i, k) * T(a.scale) : 0; }
  DEVICE T key(i64 j, i64 k) const { return j < a.end && k < a.width ? get(Key, j - a.origin, k) : 0; }
  DEVICE T value(i64 j, i64 k) const { return j < a.end && k < a.outputs ? get(Value, j - a.origin, k) : 0; }
  DEVICE T grad(i64 i, i64 k) const { return i < a.queries && k < a.outputs && stats(i)[1] != 0 ? get(Grad, i, k) : 0; }

  DEVICE T* stats(i64 i) const { return (T*)a.stats + 2 * position(i); }

  DEVICE bool reaches(i64 row, i64 column) const {
    return column + side > row + a.back && column < least(row + side, a.queries) - 1 + a.ahead;
  }

  DEVICE bool sees(i64 i, i64 j) const {
    return i < a.queries && j < a.end && j >= i + a.back && j < i + a.ahead && admits(i, j);
  }

  // score leaves a tile's scores in the scratch tile, with -inf for what is hidden.
  DEVICE void score(Scratch<T>& scratch, i64 row, i64 column) const {
    T sums[4][4] = {};
    add_product(sums, scratch.slabs, a.width, [&](int i, i64 k) { return query(row + i, k); }, [&](int j, i64 k) { return key(column + j, k); }, true);
    __syncthreads();
    SQUARE(i, j) scratch.tile[row_of(i)][column_of(j)] = sums[i][j];
    each(scratch, row, column, [&](T& v, i64 i, i64 j) { v = !sees(i, j) ? T(-infinity()) : a.of[Bias].data ? v + get(Bias, i, j) : v; });
  }

  // each visits the thread's own elements of the scratch tile, with their query and key.
  template <class Visit> DEVICE void each(Scratch<T>& scratch, i64 row, i64 column, Visit visit) const {
#pragma unroll 1
    for (int e = 0; e < 16; e++) visit(scratch.tile[row_of(e / 4)][column_of(e % 4)], row + row_of(e / 4), column + column_of(e % 4));
  }

  DEVICE T gain(i64 i, i64 j) const {
    u64 draw = a.first_draw + position(i) * a.keys + j;
    Quad<u32> four = a.stream.block(draw / 4);
    u32 own = draw & 2 ? (draw & 1 ? four.v[3] : four.v[2]) : draw & 1 ? four.v[1] : four.v[0];
    return own >= a.threshold ? T(a.gain) : 0;
  }
};

template <class T> DEVICE void attention(const AttentionArgs& a) {
  __shared__ Scratch<T> scratch;
  i64 rest = blockIdx.x, chunk = a.chunks.peel(rest), row = a.down.peel(rest) * side;
  Head<T> head(a, rest);
  Team team(4);
  T tops[4], sums[4] = {}, values[4][4] = {};
  auto kept = [&](int i) { return (T*)a.kept + (head.position(row + row_of(i)) * a.chunks.value + chunk) * (side + 2); };
  FOUR(i) {
    tops[i] = T(-infinity());
    if (a.origin == 0 || row + row_of(i) >= a.queries) continue;
    tops[i] = kept(i)[side], sums[i] = kept(i)[side + 1];
    FOUR(j) values[i][j] = kept(i)[column_of(j)];
  }
#pragma unroll 1
  for (i64 column = most(a.origin, row + a.back); column < a.end && head.reaches(row, column); column += side) {
    head.score(scratch, row, column);
    FOUR(i) {
      T *own = scratch.tile[row_of(i)], top = tops[i], sum = 0;
      FOUR(j) top = maximum(top, own[column_of(j)]);
      top = team.combine(top, [](T x, T y) { return maximum(x, y); });
      T shift = top == T(-infinity()) ? 0 : top, shrink = exp(tops[i] - shift);
      FOUR(j) sum += own[column_of(j)] = exp(own[column_of(j)] - shift), values[i][j] *= shrink;
      tops[i] = top, sums[i] = sums[i] * shrink + team.sum(sum);
    }
    if (a.drops) head.each(scratch, row, column, [&](T& v, i64 i, i64 j) { if (v != 0) v *= head.gain(i, j); });
    add_product(values, scratch.slabs, least<i64>(side, a.end - column), [&](int i, i64 k) { return scratch.tile[i][k]; },
                [&](int j, i64 k) { return head.value(column + k, chunk * side + j); }, false);
  }
  __syncthreads();  // every thread has read what was kept
  FOUR(i) {
    i64 query = row + row_of(i);
    if (query >= a.queries) continue;
    if (a.end < a.keys) {
      if (column_of(0) == 0) kept(i)[side] = tops[i], kept(i)[side + 1] = sums[i];
      FOUR(j) kept(i)[column_of(j)] = values[i][j];
      continue;
    }
    T share = sums[i] == 0 ? 0 : 1 / sums[i];
    if (chunk == 0 && column_of(0) == 0) head.stats(query)[0] = share == 0 ? 0 : tops[i], head.stats(query)[1] = share;
    FOUR(j) if (i64 k = chunk * side + column_of(j); k < a.outputs) head.set(Out, query, k, share == 0 ? 0 : values[i][j] * share);
  }
}

KERNEL(attention_f32, AttentionArgs, 256) { attention<float>(a); }
KERNEL(attention_f64, AttentionArgs, 256) { attention<double>(a); }

// attention_means keeps each result's product with its gradient. It adds as add_product does,
// so that the two cancel exactly where one key has all the weight.
template <class T> DEVICE void attention_means(const AttentionArgs& a) {
  i64 rest = blockIdx.x, query = a.down.peel(rest) * side + threadIdx.x;
  if (query >= a.queries) return;
  Head<T> head(a, rest);
  T sum = 0;
  for (i64 k = 0; k < a.outputs; k++) sum = fma(head.grad(query, k), head.get(Out, query, k), sum);
  ((T*)a.kept)[head.position(query)] = sum;
}

KERNEL(attention_means_f32, AttentionArgs, 64) { attention_means<float>(a); }
KERNEL(attention_means_f64, AttentionArgs, 64) { attention_means<double>(a); }

// weigh leaves in the scratch tile the weights that the values had, if their gradient is
// wanted, and otherwise the gradients of the scores.
template <class T> DEVICE void weigh(const AttentionArgs& a, i64 wanted, const Head<T>& head, Scratch<T>& scratch, i64 row, i64 column) {
  head.score(scratch, row, column);
  T grads[4][4] = {};
  if (wanted != Value) {
    add_product(grads, scratch.slabs, a.outputs, [&](int i, i64 k) { return head.grad(row + i, k); }, [&](int j, i64 k) { return head.value(column + j, k); }, true);
  }
#pragma unroll 1
  for (int e = 0; e < 16; e++) {
    T &v = scratch.tile[row_of(e / 4)][column_of(e % 4)], grad = 0;
    i64 query = row + row_of(e / 4);
    if (v == T(-infinity())) {
      v = 0;
      continue;
    }
    SQUARE(i, j) if (4 * i + j == e) grad = grads[i][j];  // which keeps them in registers
    T gain = a.drops ? head.gain(query, column + column_of(e % 4)) : 1;
    v = exp(v - head.stats(query)[0]) * head.stats(query)[1];
    v *= wanted == Value ? gain : grad * gain - ((const T*)a.kept)[head.position(query)];
  }
}

template <class T> DEVICE void attention_grad(const AttentionGradArgs& g) {
  const AttentionArgs& a = g.of;
  __shared__ Scratch<T> scratch;
  i64 rest = blockIdx.x, chunk = a.chunks.peel(rest) * side, first_column = a.across.peel(rest) * side, first_row = a.down.peel(rest) * side;
  i64 owner[1], sharer[1];
  g.heads.line(rest, owner);
  T sums[4][4] = {};
#pragma unroll 1
  for (i64 s = 0; s < g.sharers; s++) {
    g.heads.step(s, sharer);
    Head<T> head(a, owner[0] + sharer[0]);
#pragma unroll 1
    for (i64 row = first_row; row < a.queries; row += a.down.value * side) {
#pragma unroll 1
      for (i64 column = first_column; column < a.keys; column += a.across.value * side) {
        if (!head.reaches(row, column)) continue;
        weigh(a, g.wanted, head, scratch, row, column);
        if (g.wanted == Bias) {
          SQUARE(i, j) sums[i][j] += scratch.tile[row_of(i)][column_of(j)];
          continue;
        }
        bool by_keys = g.wanted == Query;
        add_product(sums, scratch.slabs, least<i64>(side, by_keys ? a.keys - column : a.queries - row),
                    [&](int i, i64 k) { return by_keys ? scratch.tile[i][k] : scratch.tile[k][i]; },
                    [&](int j, i64 k) {
                      return by_keys ? head.key(column + k, chunk + j) : g.wanted == Key ? head.query(row + k, chunk + j) : head.grad(row + k, chunk + j);
                    }, false);
      }
    }
  }
  __syncthreads();
  SQUARE(i, j) scratch.tile[row_of(i)][column_of(j)] = g.wanted == Query ? sums[i][j] * T(a.scale) : sums[i][j];
  __syncthreads();

  // A bias that is broadcast along an axis of the tile takes the sum along it.
  Head<T> head(a, owner[0]);
  bool bias = g.wanted == Bias, of_keys = g.wanted == Key || g.wanted == Value;
  int down = bias && a.of[Target].row == 0 ? side : 1, across = bias && a.of[Target].col == 0 ? side : 1;
  i64 top = of_keys ? first_column : first_row, left = bias ? first_column : chunk;
  i64 rows = down > 1 ? 1 : of_keys ? a.keys : a.queries, columns = across > 1 ? 1 : bias ? a.keys : g.wanted == Value ? a.outputs : a.width;
  head.each(scratch, top, left, [&](T&, i64 i, i64 j) {
    if (i >= rows || j >= columns) return;
    T sum = 0;
#pragma unroll 1
    for (int e = 0; e < down * across; e++) sum += scratch.tile[i - top + e / across][j - left + e % across];
    head.set(Target, i, j, sum);
  });
}

KERNEL(attention_grad_f32, AttentionGradArgs, 256) { attention_grad<float>(a); }
KERNEL(attention_grad_f64, AttentionGradArgs, 256) { attention_grad<double>(a); }

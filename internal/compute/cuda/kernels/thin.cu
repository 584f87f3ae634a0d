// Products of a few tokens and a matrix of weights, quantised or not, in float32. They take as long as
// reading the weights does.
//
// A block has a panel of 16 rows of weights and up to T tokens, which it keeps in shared memory. A thread has four of
// the rows, and a slice of their columns. The blocks for more tokens are neighbours, and share the weights in the cache.
#include "packed.h"
#include "team.h"

struct ThinLayer {
  const u8* weights;
  const void* bias;  // or null
  i64 dtype, bias_dtype, rows, row_bytes;
  i64 first_panel, first_output;
  i64 plain;  // it is not aligned, so it is read a little at a time
  Packing packing;
};

struct ThinArgs {
  const void* in;
  const void* gains;      // of an RMS norm of the one token, or null
  const float* residual;  // or null
  void* out;
  i64 in_dtype, gains_dtype, out_dtype;
  i64 tokens, width, stride, outputs;
  i64 aligned, log_threads, count, gated;
  double epsilon;
  Divisor token_blocks;
  ThinLayer layers[3];
};

constexpr int staged = 8192;

// stage puts count columns of a token in x, times the gains, and adds up their squares.
DEVICE void stage(const ThinArgs& a, bool normed, float* x, i64 token, i64 first, int count, double& squares) {
  i64 row = token * a.stride;
  if (!a.aligned) {
    ROLLED for (int k = threadIdx.x; k < count; k += blockDim.x) {
      float v = load_single(a.in_dtype, a.in, row + first + k);
      if (normed) squares += double(v) * v, v *= load_single(a.gains_dtype, a.gains, first + k);
      x[k] = v;
    }
    return;
  }
  ROLLED for (int k = 4 * threadIdx.x; k < count; k += 16 * blockDim.x) {
    i64 columns[4], at[4];
    Quad<float> v[4], gains[4];
    FOUR(j) columns[j] = first + least<int>(k + 4 * j * blockDim.x, count - 4), at[j] = row + columns[j];
    load_quads(a.in_dtype, a.in, at, v);
    if (normed) load_quads(a.gains_dtype, a.gains, columns, gains);
    FOUR(j) if (int to = k + 4 * j * blockDim.x; to < count) {
      if (normed) FOUR(i) squares += double(v[j].v[i]) * v[j].v[i], v[j].v[i] *= gains[j].v[i];
      quad_at(x + to) = v[j];
    }
  }
}

// A Slice is a thread's part of the products with the staged columns, which are count from first on.
// The slices are a multiple of 16, so a thread has the same run of each of its blocks.
template <int T> struct Slice {
  const ThinLayer& layer;
  const float* x;
  const u8* panel;
  int height, lane, slice, slices;
  float sums[4][T] = {};

  DEVICE Slice(const ThinLayer& layer, const float* x, i64 top)
      : layer(layer), x(x), panel(layer.weights + top * layer.row_bytes), height(least<i64>(16, layer.rows - top)), lane(threadIdx.x % 4 * 4),
        slice(threadIdx.x / 4), slices(blockDim.x / 4) {}

  DEVICE const float* token(int t) const { return x + t * (staged / T); }
  DEVICE const u8* row(int r) const { return panel + least(lane + r, height - 1) * layer.row_bytes; }

  template <int N, class Add> DEVICE void add_run(Run<N>& run, const RunFields& fields, int k, Add add) {
    float scales[4], mins[4], dots[N][T] = {}, totals[T] = {};
    run.decode(layer.packing, fields, scales, mins);
    FOUR(q) EACH(t, T) {
      Quad<float> v = quad_at(token(t) + k + 4 * q);
      FOUR(i) {
        totals[t] += v.v[i];
        EACH(r, N) dots[r][t] = fmaf(run.code(layer.packing, r, 4 * q + i), v.v[i], dots[r][t]);
      }
    }
    EACH(r, N) EACH(t, T) add(r, t, fmaf(scales[r], dots[r][t], mins[r] * totals[t]));
  }

  DEVICE void add_packed(i64 first, int count) {
    RunFields fields = layer.packing.fields(slice);
    ROLLED for (int k = 16 * slice; k < count; k += 16 * slices) {
      Run<4> run;
      run.template fetch<true>(layer.packing, panel, 16, lane, layer.packing.block(first + k), fields);
      add_run(run, fields, k, [&](int r, int t, float v) { sums[r][t] += v; });
    }
  }

  DEVICE void add_packed_plainly(i64 first, int count) {
    ROLLED for (int own = 0; own < 4 && lane + own < height; own++) {
      ROLLED for (int k = 16 * slice; k < count; k += 16 * slices) {
        Run<1> run;
        run.template fetch<false>(layer.packing, panel, height, lane + own, layer.packing.block(first + k), layer.packing.fields(slice));
        add_run(run, layer.packing.fields(slice), k, [&](int, int t, float v) { FOUR(r) sums[r][t] += r == own ? v : 0; });
      }
    }
  }

  template <int dtype> DEVICE void add_floats(i64 first, int count) {
    constexpr int size = dtype == Float32 ? 4 : 2, n = 16 / size;
    ROLLED for (int k = n * slice; k < count; k += n * slices) {
      Words<4> words[4];
      float w[4][n];
      FOUR(r) words[r] = *(const Words<4>*)(row(r) + (first + k) * size);
      FOUR(r) FOUR(i) {
        if constexpr (dtype == Float32) w[r][i] = __uint_as_float(words[r].v[i]);
        else widen_pair<dtype>(words[r].v[i], w[r] + 2 * i);
      }
      EACH(q, n / 4) EACH(t, T) {
        Quad<float> v = quad_at(token(t) + k + 4 * q);
        FOUR(i) FOUR(r) sums[r][t] = fmaf(w[r][4 * q + i], v.v[i], sums[r][t]);
      }
    }
  }

  DEVICE void add_floats_plainly(i64 first, int count) {
    ROLLED for (int k = slice; k < count; k += slices) FOUR(r) {
      float w = load_single(layer.dtype, row(r), first + k);
      EACH(t, T) sums[r][t] = fmaf(w, token(t)[k], sums[r][t]);
    }
  }

  DEVICE void add(i64 first, int count) {
    if (layer.dtype == Uint8) layer.plain || height < 16 ? add_packed_plainly(first, count) : add_packed(first, count);
    else if (layer.plain) add_floats_plainly(first, count);
    else if (layer.dtype == Float32) add_floats<Float32>(first, count);
    else if (layer.dtype == BFloat16) add_floats<BFloat16>(first, count);
    else add_floats<Float16>(first, count);
  }
};

template <int T> DEVICE void thin(const ThinArgs& a) {
  __shared__ Quad<float> space[staged / 4];
  __shared__ float warps[16][T * 16];
  float* x = (float*)space;
  i64 panel = blockIdx.x, first_token = a.token_blocks.peel(panel) * T;
  bool normed = T == 1 && a.gains, gated = T == 1 && a.gated;
  int first_layer = 0;
  while (T == 1 && !gated && first_layer + 1 < a.count && a.layers[first_layer + 1].first_panel <= panel) first_layer++;
  // In the end, each of the first threads has one result.
  i64 top = 16 * (panel - a.layers[first_layer].first_panel), row = top + threadIdx.x % 16, token = first_token + threadIdx.x / 16;
  bool owns = threadIdx.x < 16 * T && token < a.tokens && row < a.layers[first_layer].rows;
  float result = 0, norm = 1;

  ROLLED for (int second = 0; second <= gated; second++) {
    const ThinLayer& layer = a.layers[first_layer + second];
    Slice<T> own(layer, x, top);
    double squares = 0;
    ROLLED for (i64 first = 0; first < a.width; first += staged / T) {
      int count = least<i64>(staged / T, a.width - first);
      if (!second || a.width > staged / T) {
        __syncthreads();
        ROLLED for (int t = 0; t < T; t++) stage(a, normed, x + t * (staged / T), least(first_token + t, a.tokens - 1), first, count, squares);
        __syncthreads();
      }
      own.add(first, count);
    }
    if (normed && !second) norm = 1 / sqrt(Team(a.log_threads).sum(squares) / a.width + a.epsilon);

    ROLLED for (int gap = 4; gap < 32; gap *= 2) FOUR(r) EACH(t, T) own.sums[r][t] += __shfl_xor_sync(~0u, own.sums[r][t], gap);
    __syncthreads();  // the first layer's sums may be in use
    if (threadIdx.x % 32 < 4) FOUR(r) EACH(t, T) warps[threadIdx.x / 32][16 * t + own.lane + r] = own.sums[r][t];
    __syncthreads();
    if (!owns) continue;
    float sum = 0;
#pragma unroll 2
    for (int w = 0; w < blockDim.x / 32; w++) sum += warps[w][threadIdx.x];
    sum = sum * norm + (layer.bias ? load_single(layer.bias_dtype, layer.bias, row) : 0);
    result = second ? result / (1 + exp(-result)) * sum : sum;
  }
  if (!owns) return;
  i64 at = token * a.outputs + a.layers[first_layer].first_output + row;
  store_single(a.out_dtype, a.out, at, a.residual ? result + a.residual[at] : result);
}

KERNEL(one_token, ThinArgs, 512) { thin<1>(a); }
KERNEL(four_tokens, ThinArgs, 512) { thin<4>(a); }

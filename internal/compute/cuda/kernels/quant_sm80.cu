// Products of many tokens and a quantised matrix, on tensor cores.
//
// A block has 128 tokens by 128 results, and takes 32 of the depth at a time. It makes each input and each
// weight the sum of two bfloat16s in shared memory, and adds the three larger of their four products, which keeps 16 bits.
#include "packed.h"
#include "tensor_cores.h"
#include "walk.h"

struct PackedProductArgs {
  const float* in;
  const u8* weights;
  const float* bias;  // or null
  float* out;         // with a matrix for each part of the depth
  i64 tokens, outputs, depth, rows, row_bytes;
  i64 share;  // of the depth, in a part
  u32 down, across;
  Packing packing;
};

template <int N> DEVICE void store_split(u16* large, u16* small, const float* v) {
  Words<N> first, second;
  EACH(i, N) {
    float rounded[2];
    widen_pair<BFloat16>(first.v[i] = narrow_pair<BFloat16>(v[2 * i], v[2 * i + 1]), rounded);
    second.v[i] = narrow_pair<BFloat16>(v[2 * i] - rounded[0], v[2 * i + 1] - rounded[1]);
  }
  *(Words<N>*)large = first, *(Words<N>*)small = second;
}

// If turned, the depth is along the matrix's columns, as in the gradient.
template <bool turned> DEVICE void packed_product(const PackedProductArgs& a) {
  constexpr int tile_rows = turned ? 32 : 128, tile_columns = turned ? 128 : 32;
  __shared__ Tile<128, 32> inputs[2];
  __shared__ Tile<tile_rows, tile_columns> weights[2];
  u32 rest = blockIdx.x / a.down;
  int part = rest / a.across, left = rest % a.across * 128, first = part * a.share, end = least(a.depth, first + a.share);
  i64 top = i64(blockIdx.x % a.down) * 128;
  int tokens = least<i64>(128, a.tokens - top);

  // A thread fetches a run of weights, and four inputs of each of four tokens, a step before it stores them.
  int own_row = threadIdx.x % tile_rows, own_run = threadIdx.x / tile_rows, own_token = threadIdx.x / 8, own_column = threadIdx.x % 8 * 4;
  auto row_at = [&](int k) { return (turned ? k : left) + own_row; };
  auto run_at = [&](int k) { return ((turned ? left : k) >> 4) + own_run; };
  auto present = [&](int k) { return row_at(k) < int(a.rows) && (!turned || 16 * run_at(k) < int(a.outputs)); };
  Run<1> run;
  Quad<float> x[4];

  int warp = threadIdx.x / 32, warp_top = warp / 4 * 64, warp_left = warp % 4 * 32;
  float sums[4][4][4] = {};
  ROLLED for (int k = first - 32; k < end; k += 32) {
    if (k >= first) {
      float w[16] = {}, scale[4], min[4];
      if (present(k)) {
        run.decode(a.packing, a.packing.fields(run_at(k)), scale, min);
        EACH(i, 16) w[i] = fmaf(run.code(a.packing, 0, i), scale[0], min[0]);
      }
      __syncthreads();
      EACH(i, 2) store_split<4>(&weights[0].at[own_row][16 * own_run + 8 * i], &weights[1].at[own_row][16 * own_run + 8 * i], w + 8 * i);
      FOUR(j) store_split<2>(&inputs[0].at[own_token + 32 * j][own_column], &inputs[1].at[own_token + 32 * j][own_column], x[j].v);
      __syncthreads();
    }
    if (int next = k + 32; next < end) {
      if (int row = row_at(next), height = least(16, int(a.rows) - (row & ~15)); present(next)) {
        const u8* panel = a.weights + (row & ~15) * a.row_bytes;
        if (height == 16) run.template fetch<true>(a.packing, panel, 16, row & 15, a.packing.block(16 * run_at(next)), a.packing.fields(run_at(next)));
        else run.template fetch<false>(a.packing, panel, height, row & 15, a.packing.block(16 * run_at(next)), a.packing.fields(run_at(next)));
      }
      FOUR(j) {
        const float* from = a.in + (top + least(own_token + 32 * j, tokens - 1)) * a.depth + next + own_column;
        if constexpr (turned) {
          FOUR(i) x[j].v[i] = next + own_column + i < end ? from[i] : 0;
        } else {
          x[j] = quad_at(from);
        }
      }
    }
    if (k < first) continue;
    ROLLED for (int half = 0; half < 32; half += 16) {
      u32 b[2][2][4];
      EACH(term, 2) EACH(j, 2) {
        if constexpr (turned) weights[term].load_b_columns(b[term][j], half, warp_left + 16 * j);
        else weights[term].load_b_rows(b[term][j], warp_left + 16 * j, half);
      }
      FOUR(i) if (warp_top + 16 * i < tokens) {
        u32 of[2][4];
        EACH(term, 2) inputs[term].load_a(of[term], warp_top + 16 * i, half);
        EACH(n, 3) FOUR(j) mma<BFloat16>(sums[i][j], of[n == 0], b[n == 1][j / 2][j % 2 * 2], b[n == 1][j / 2][j % 2 * 2 + 1]);
      }
    }
  }

  int token = warp_top + lane_number() / 4, column = left + warp_left + lane_number() % 4 * 2, room = a.outputs - column;
  float bias[4][2];
  FOUR(j) EACH(c, 2) bias[j][c] = a.bias && part == 0 && 8 * j + c < room ? a.bias[column + 8 * j + c] : 0;
  EACH(i, 8) if (token + 8 * i < tokens) {
    float* out = a.out + (part * a.tokens + top + token + 8 * i) * a.outputs + column;
    FOUR(j) EACH(c, 2) if (8 * j + c < room) out[8 * j + c] = sums[i / 2][j][i % 2 * 2 + c] + bias[j][c];
  }
}

KERNEL(packed_product, PackedProductArgs, RESIDENT(2)) { packed_product<false>(a); }
KERNEL(packed_product_turned, PackedProductArgs, RESIDENT(2)) { packed_product<true>(a); }

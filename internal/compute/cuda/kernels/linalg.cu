// Dense linear algebra in float64, by the conventions of cpu/linalg. A block takes one matrix at a
// time, in its own part of the workspace. Spectra are found by Jacobi's rotations, which suit many threads.
#include "team.h"

enum Task { Solve, Det, Cofactors, Cholesky, QR, Eigh, SVD };
enum FlawKind { Sound, NotFinite, RightSideNotFinite, Singular, NearlySingular, NotSymmetric, NotPositiveDefinite, NoConvergence };

struct Flaw {
  i64 kind, matrix, row, column;
  double values[2];
};

struct MatrixSource {
  const void* at;
  i64 dtype, size[2], stride[2];
};

struct FactorArgs {
  void* out[3];  // dense, or null
  Flaw* flaws;   // the first that each block meets
  double* work;
  i64 task, count, space, out_dtype;
  double limit;
  MatrixSource in[2];
  Walk batch;
};

struct Matrix {
  double* data;
  i64 rows, cols;

  DEVICE double& operator()(i64 i, i64 j) const { return data[i * cols + j]; }
};

#define LOOP _Pragma("unroll 1") for

// These share out work, and return when all of it is done.
template <class F> DEVICE void each(i64 from, i64 to, F f) {
  LOOP(i64 i = from + threadIdx.x; i < to; i += blockDim.x) f(i);
  __syncthreads();
}

template <class F> DEVICE void each_by_warp(i64 from, i64 to, F f) {
  LOOP(i64 i = from + threadIdx.x / 32; i < to; i += blockDim.x / 32) f(i);
  __syncthreads();
}

// along gives each column to the same lane every time, so a warp needs no barrier.
template <class F> DEVICE void along(i64 from, i64 to, F f) {
  LOOP(i64 j = from + ((threadIdx.x - from) & 31); j < to; j += 32) f(j);
}

template <class F> DEVICE void cells(i64 top, i64 bottom, i64 left, i64 right, F f) {
  each_by_warp(top, bottom, [&](i64 i) { along(left, right, [&](i64 j) { f(i, j); }); });
}

template <class F> DEVICE void cells(const Matrix& m, F f) { cells(0, m.rows, 0, m.cols, f); }

DEVICE double warp_sum(double v) { return Team(5).sum(v); }
DEVICE double warp_most(double v) { return Team(5).combine(v, [](double a, double b) { return most(a, b); }); }

// block_most is also a barrier.
DEVICE double block_most(double v) {
  __shared__ double warps[16];
  v = warp_most(v);
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = v;
  __syncthreads();
  LOOP(int w = 0; w < blockDim.x / 32; w++) v = most(v, warps[w]);
  return v;
}

// first returns the least of the threads' positions, which are infinite for none.
DEVICE double first(double position) { return -block_most(-position); }

// shift_for returns the power of two that brings size near 1.
DEVICE int shift_for(double size) { return size == 0 ? 0 : -least(most(int(__double_as_longlong(size) >> 52 & 0x7ff) - 1022, -1000), 1000); }
DEVICE double power_of_two(i64 n) { return __longlong_as_double((1023 + n) << 52); }
DEVICE void exchange(double& a, double& b) { double t = a; a = b, b = t; }

// length is a warp's, of part of a row.
DEVICE double length(const Matrix& m, i64 i, i64 from) {
  double top = 0, sum = 0;
  along(from, m.cols, [&](i64 j) { top = most(top, fabs(m(i, j))); });
  double scale = power_of_two(shift_for(warp_most(top)));
  along(from, m.cols, [&](i64 j) { sum += m(i, j) * scale * (m(i, j) * scale); });
  return sqrt(warp_sum(sum)) / scale;
}

// A Job is the work on one matrix. Every thread has the same, and takes the same branches.
struct Job {
  const FactorArgs& args;
  i64 number;
  double* free;
  Flaw flaw = {};

  DEVICE Matrix take(i64 rows, i64 cols) { return free += rows * cols, Matrix{free - rows * cols, rows, cols}; }
  DEVICE bool fail(int kind) { return flaw.kind = kind, flaw.matrix = number, false; }

  DEVICE Matrix identity(i64 rows, i64 cols) {
    Matrix m = take(rows, cols);
    cells(m, [&](i64 i, i64 j) { m(i, j) = i == j; });
    return m;
  }

  // load returns the greatest magnitude, which is infinite for a NaN too.
  DEVICE double load(Matrix& m, int input, bool transposed) {
    const MatrixSource& in = args.in[input];
    i64 at[2];
    args.batch.line(number, at);
    m = take(in.size[transposed], in.size[!transposed]);
    double top = 0;
    cells(m, [&](i64 i, i64 j) {
      double v = m(i, j) = load_float(in.dtype, in.at, (input ? at[1] : at[0]) + i * in.stride[transposed] + j * in.stride[!transposed]);
      top = v != v ? infinity() : most(top, fabs(v));
    });
    return block_most(top);
  }

  template <class F> DEVICE void store(int output, i64 rows, i64 cols, F f) const {
    cells(0, rows, 0, cols, [&](i64 i, i64 j) {
      i64 at = (number * rows + i) * cols + j;
      double v = f(i, j);
      if (args.out_dtype == Float32) ((float*)args.out[output])[at] = float(v);
      else ((double*)args.out[output])[at] = v;
    });
  }

  // eliminate is Solve, Det and Cofactors. The last pivots fully, and leaves out the last pivot: see cpu/linalg/adjugate.go.
  DEVICE bool eliminate(Matrix a) {
    i64 n = a.rows;
    Matrix b = {}, shifts = take(2, n), swaps = take(2, n);  // each of rows, then of columns
    bool full = args.task == Cofactors, wary = args.task == Solve && args.limit < infinity(), singular = false;
    if (args.task == Solve && load(b, 1, false) == infinity() && wary) return fail(RightSideNotFinite);
    double norm = 0, fraction = 1;
    each(0, n, [&](i64 i) {
      double top = 0;
      LOOP(i64 j = 0; j < n; j++) top = most(top, fabs(a(i, j)));
      shifts(0, i) = shift_for(top);
    });
    auto scale = [&](int side, i64 i) { return power_of_two(i64(shifts(side, i))); };
    each(0, n, [&](i64 j) {
      double sum = 0;
      LOOP(i64 i = 0; i < n; i++) sum += fabs(a(i, j) *= scale(0, i));
      shifts(1, j) = shift_for(sum), norm = most(norm, sum * scale(1, j));
      LOOP(i64 i = 0; i < n; i++) a(i, j) *= scale(1, j);
    });
    norm = block_most(norm);
    i64 exponent = 0;
    LOOP(i64 k = 0; k < n; k++) {
      exponent -= i64(shifts(0, k) + shifts(1, k));
      if (full && k == n - 1) break;
      double best = 0, where = infinity();
      each(k, n, [&](i64 i) {
        LOOP(i64 j = k; j < (full ? n : k + 1); j++) if (fabs(a(i, j)) > best) best = fabs(a(i, j)), where = double(i << 24 | j);
      });
      double top = block_most(best);
      if ((singular = top == 0)) break;
      i64 at = i64(first(best == top ? where : infinity())), row = at >> 24, col = at & 0xffffff;
      each(0, n, [&](i64 j) { exchange(a(k, j), a(row, j)), swaps(0, k) = row, swaps(1, k) = col; });
      if (full) each(0, n, [&](i64 i) { exchange(a(i, k), a(i, col)); });
      double pivot = a(k, k);
      int gained;
      fraction = frexp((row != k) != (col != k) ? -fraction * pivot : fraction * pivot, &gained), exponent += gained;
      // These round as the CPU's do, so that the same matrices are exactly singular.
      each(k + 1, n, [&](i64 i) { a(i, k) = full || top < 0x1p-1022 ? a(i, k) / pivot : a(i, k) * (1 / pivot); });
      cells(k + 1, n, k + 1, n, [&](i64 i, i64 j) { a(i, j) -= __dmul_rn(a(i, k), a(k, j)); });
    }
    auto times_power = [](double v, i64 n) { return ldexp(v, int(most(least(n, 4096ll), -4096ll))); };
    if (args.task == Det) {
      if (singular) fraction = 0, exponent = 0;
      store(0, 1, 1, [&](i64, i64) { return args.out[1] ? double(int(fraction > 0) - int(fraction < 0)) : times_power(fraction, exponent); });
      if (args.out[1]) store(1, 1, 1, [&](i64, i64) { return log(fabs(2 * fraction)) + double(exponent - 1) * 0.69314718055994530942; });
      return true;
    }
    if (singular && !full) return fail(Singular);
    if (singular) return store(0, n, n, [](i64, i64) { return 0.0; }), true;

    // The first round is on the identity, for the cofactors or the condition number.
    LOOP(int round = wary || full ? 0 : 1; round < (full ? 1 : 2); round++) {
      Matrix x = round == 0 ? identity(n, n) : b;
      if (round == 1) each(0, x.cols, [&](i64 j) {
        LOOP(i64 i = 0; i < n; i++) x(i, j) *= scale(0, i);
        LOOP(i64 i = 0; i < n; i++) exchange(x(i, j), x(i64(swaps(0, i)), j));
      });
      LOOP(i64 k = 0; k < n - 1; k++) cells(k + 1, n, 0, x.cols, [&](i64 i, i64 j) { x(i, j) -= a(i, k) * x(k, j); });
      if (full) cells(0, n - 1, 0, n, [&](i64 i, i64 j) { x(i, j) *= a(n - 1, n - 1); });
      LOOP(i64 k = n - 1; k >= 0; k--) {
        if (!full || k < n - 1) each(0, x.cols, [&](i64 j) { x(k, j) /= a(k, k); });
        cells(0, k, 0, x.cols, [&](i64 i, i64 j) { x(i, j) -= a(i, k) * x(k, j); });
      }
      if (full) {
        each(0, n, [&](i64 j) { LOOP(i64 k = n - 2; k >= 0; k--) exchange(x(k, j), x(i64(swaps(1, k)), j)); });
        each(0, n, [&](i64 i) { LOOP(i64 k = n - 2; k >= 0; k--) exchange(x(i, k), x(i, i64(swaps(0, k)))); });
        store(0, n, n, [&](i64 i, i64 j) { return times_power(x(j, i) * fraction, exponent + i64(shifts(0, i) + shifts(1, j))); });
      } else if (round == 0) {
        double top = 0;
        each(0, n, [&](i64 j) {
          double sum = 0;
          LOOP(i64 i = 0; i < n; i++) sum += fabs(x(i, j));
          top = sum != sum ? infinity() : most(top, sum);
        });
        if ((flaw.values[0] = block_most(top) * norm) > args.limit) return fail(NearlySingular);
      } else {
        store(0, n, x.cols, [&](i64 i, i64 j) { return x(i, j) * scale(1, i); });
      }
    }
    return true;
  }

  DEVICE bool symmetrise(Matrix a, double top) {
    double where = infinity();
    cells(a, [&](i64 i, i64 j) { if (j < i && fabs(a(j, i) - a(i, j)) > 1e-4 * top) where = least(where, double(i << 24 | j)); });
    if ((where = first(where)) < infinity()) {
      flaw.row = i64(where) >> 24, flaw.column = i64(where) & 0xffffff;
      flaw.values[0] = a(flaw.column, flaw.row), flaw.values[1] = a(flaw.row, flaw.column);
      return fail(NotSymmetric);
    }
    cells(a, [&](i64 i, i64 j) { if (j < i) a(i, j) = a(j, i) += (a(i, j) - a(j, i)) / 2; });
    return true;
  }

  // cholesky works in the upper triangle, whose diagonal keeps its squares.
  DEVICE bool cholesky(Matrix a) {
    i64 n = a.rows;
    LOOP(i64 k = 0; k < n; k++) {
      if (!(a(k, k) > 0)) return fail(NotPositiveDefinite);
      each(k + 1, n, [&](i64 j) { a(k, j) *= 1 / sqrt(a(k, k)); });
      cells(k + 1, n, k + 1, n, [&](i64 i, i64 j) { if (j >= i) a(i, j) -= __dmul_rn(a(k, i), a(k, j)); });
    }
    store(0, n, n, [&](i64 i, i64 j) { return j < i ? a(j, i) : j == i ? sqrt(a(i, i)) : 0; });
    return true;
  }

  // reflect factors a as l·q by LAPACK's reflections. It fills q and l's diagonal, and leaves the rest of l in a.
  DEVICE void reflect(Matrix a, Matrix q, double* diagonal, double* tau) const {
    auto apply = [&](i64 k, const Matrix& m, i64 i) {
      double dot = 0;
      along(k, a.cols, [&](i64 j) { dot += a(k, j) * m(i, j); });
      dot = warp_sum(dot) * tau[k];
      along(k, a.cols, [&](i64 j) { m(i, j) -= dot * a(k, j); });
    };
    LOOP(i64 k = 0; k < q.rows; k++) {
      double alpha = a(k, k), rest = 0;
      each(k + 1, a.cols, [&](i64 j) { rest = most(rest, fabs(a(k, j))); });
      double size = length(a, k, k), beta = (rest = block_most(rest)) == 0 ? alpha : signbit(alpha) ? size : -size;
      each(k, a.cols, [&](i64 j) {
        if (j == k) a(k, k) = 1, diagonal[k] = beta, tau[k] = rest == 0 ? 0 : (beta - alpha) / beta;
        else if (rest != 0) a(k, j) /= alpha - beta;
      });
      each_by_warp(k + 1, a.rows, [&](i64 i) { apply(k, a, i); });
    }
    each_by_warp(0, q.rows, [&](i64 i) {
      along(0, q.cols, [&](i64 j) { q(i, j) = i == j; });
      LOOP(i64 k = i; k >= 0; k--) apply(k, q, i);
    });
  }

  // rotate makes the rows of w orthogonal, and turns those of turns alike. A warp takes each pair, in the rounds of a tournament.
  DEVICE bool rotate(Matrix w, Matrix turns) {
    i64 others = w.rows - 1 | 1;
    double tolerance = 0x1p-52 * sqrt(double(most(w.cols, 4ll)));
    LOOP(int sweep = 0; sweep < 64; sweep++) {
      double turned = 0;
      LOOP(i64 round = 0; round < others; round++) each_by_warp(0, (others + 1) / 2, [&](i64 pair) {
        i64 i = round - pair + (round < pair ? others : 0), k = pair == 0 ? others : round + pair - (round + pair < others ? 0 : others);
        if (k >= w.rows) return;
        double xx = 0, yy = 0, xy = 0;
        along(0, w.cols, [&](i64 j) { xx += w(i, j) * w(i, j), yy += w(k, j) * w(k, j), xy += w(i, j) * w(k, j); });
        xx = warp_sum(xx), yy = warp_sum(yy), xy = warp_sum(xy);
        if (least(xx, yy) < 1e-200 || fabs(xy) <= tolerance * sqrt(xx) * sqrt(yy)) return;
        double zeta = (yy - xx) / (2 * xy), t = (zeta < 0 ? -1 : 1) / (fabs(zeta) + sqrt(1 + zeta * zeta)), c = 1 / sqrt(1 + t * t);
        auto turn = [&](const Matrix& m) {
          along(0, m.cols, [&](i64 j) {
            double x = m(i, j), y = m(k, j);
            m(i, j) = c * (x - t * y), m(k, j) = c * (y + t * x);
          });
        };
        turn(w), turn(turns), turned = 1;
      });
      if (block_most(turned) == 0) return true;
    }
    return fail(NoConvergence);
  }

  // decompose is QR, Eigh and SVD. For the first a is the input's transpose, and for the last whichever has fewer rows.
  DEVICE bool decompose(Matrix a, double top, bool transposed) {
    i64 k = least(a.rows, a.cols);
    double scale = power_of_two(shift_for(top));
    cells(a, [&](i64 i, i64 j) { a(i, j) *= scale; });
    Matrix w = take(k, a.cols), turns = {}, notes = take(4, k);
    double *values = &notes(0, 0), *order = &notes(1, 0), *diagonal = &notes(2, 0), *signs = &notes(3, 0);
    bool eigen = args.task == Eigh;
    if (args.task != QR) {
      // Shifted so far, a is positive definite, and its singular vectors are its eigenvectors.
      double shift = 0;
      if (eigen) each(0, k, [&](i64 j) {
        double sum = 0;
        LOOP(i64 i = 0; i < k; i++) sum += fabs(a(i, j));
        shift = most(shift, 1.5 * sum);
      });
      shift = block_most(shift), turns = identity(k, k);
      cells(w, [&](i64 i, i64 j) { w(i, j) = a(i, j) + (i == j ? shift : 0); });
      if (!rotate(w, turns)) return false;
      each_by_warp(0, k, [&](i64 i) {
        double value = 0, size = 0;
        if (eigen) along(0, k, [&](i64 j) {  // Rayleigh's quotient, in which the shift rounds nothing
          double sum = 0;
          LOOP(i64 l = 0; l < k; l++) sum += turns(i, l) * a(l, j);
          value += sum * turns(i, j), size += turns(i, j) * turns(i, j);
        });
        value = eigen ? warp_sum(value) / warp_sum(size) : length(w, i, 0);
        if (threadIdx.x % 32 == 0) values[i] = value;
      });
      each(0, k, [&](i64 i) {
        i64 rank = 0;
        LOOP(i64 j = 0; j < k; j++) rank += values[j] == values[i] ? j < i : (values[j] < values[i]) == eigen;
        order[rank] = i;
      });
      store(0, 1, k, [&](i64, i64 i) { return values[i64(order[i])] / scale; });
      if (!args.out[1]) return true;
      // Reflections give orthonormal rows even for values of zero.
      if (!eigen) cells(a, [&](i64 i, i64 j) { a(i, j) = w(i64(order[i]), j); });
    }
    if (!eigen) reflect(a, w, diagonal, signs);
    if (args.task == QR) {
      store(0, a.cols, k, [&](i64 i, i64 j) { return w(j, i); });
      store(1, k, a.rows, [&](i64 i, i64 j) { return (j > i ? a(j, i) : j == i ? diagonal[i] : 0) / scale; });
      return true;
    }
    auto vector = [&](bool turned, i64 i, i64 j) { return turned ? turns(i64(order[i]), j) : diagonal[i] < 0 ? -w(i, j) : w(i, j); };
    bool leading = eigen || transposed;  // whether the vectors that fix the signs are the turned ones
    i64 width = leading ? k : a.cols;
    each(0, k, [&](i64 i) {
      double largest = 0;  // the first, of those that only rounding tells apart
      LOOP(i64 j = 0; j < width; j++) if (fabs(vector(leading, i, j)) > fabs(largest) * (1 + 0x1p-46)) largest = vector(leading, i, j);
      signs[i] = largest < 0 ? -1 : 1;
    });
    store(1, transposed ? a.cols : k, k, [&](i64 j, i64 i) { return signs[i] * vector(!transposed, i, j) + 0.0; });
    if (!eigen) store(2, k, width, [&](i64 i, i64 j) { return signs[i] * vector(leading, i, j) + 0.0; });
    return true;
  }

  DEVICE bool run() {
    bool transposed = args.task == QR || (args.task == SVD && args.in[0].size[0] > args.in[0].size[1]);
    Matrix a;
    double top = load(a, 0, transposed);
    if (top == infinity()) return fail(NotFinite);
    if ((args.task == Cholesky || args.task == Eigh) && !symmetrise(a, top)) return false;
    return args.task < Cholesky ? eliminate(a) : args.task == Cholesky ? cholesky(a) : decompose(a, top, transposed);
  }
};

KERNEL(factor, FactorArgs, 512) {
  Job job = {a, blockIdx.x};
  LOOP(; job.number < a.count; job.number += gridDim.x) {
    job.free = a.work + blockIdx.x * a.space;
    if (!job.run()) break;
  }
  if (threadIdx.x == 0) a.flaws[blockIdx.x] = job.flaw;
}

// Batch and layer normalisation, with sums in float64.
#include "reduce.h"
#include "team.h"

// A Line maps x to (x-mean)*scale + shift, plus grad*gain in a gradient. One that comes
// from the values' own statistics is in float64, since a float32 may not hold those.
template <class T> struct Line {
  T mean, scale, shift, gain;
};

// through_statistics is the Line of an input's gradient, where the gradient of the
// normalised values is weight*grad, and sum and dot add up grad and grad*(x-mean).
DEVICE Line<double> through_statistics(double mean, double inverse, double weight, double sum, double dot, i64 count) {
  return {mean, -weight * dot * inverse * inverse * inverse / count, -weight * sum * inverse / count, weight * inverse};
}

// deviation is NaN if the variance has overflowed, since zeros would pass for a result.
template <class T> DEVICE T deviation(T variance, double epsilon) { return sqrt(T(variance + epsilon)) + 0 * variance; }

// The reductions run over x, and have the same offsets in the gradient.
struct NormSumArgs {
  void* second;  // output
  const void *grad, *mean, *variance, *weight;
  void* table;  // a Line for each channel to fill, or each row's statistics to read
  double epsilon;
  Reduction reduction;
};

struct BatchStatistics {
  typedef Moments Acc;
  static DEVICE Acc start(const NormSumArgs&) { return {}; }
  static DEVICE void fold(const NormSumArgs& a, Acc& acc, const Batch& batch) {
    double x[4];
    load_four(a.reduction.dtype, a.reduction.in, batch.at, x);
    FOUR(j) if (j < batch.count) acc.add(x[j]);
  }
  static DEVICE Acc merge(const NormSumArgs&, Acc x, Acc y) { return x.merged(y); }
  static DEVICE void finish(const NormSumArgs& a, i64 channel, Acc acc) {
    acc = acc.centred();
    store_number(a.reduction.dtype, a.reduction.out, channel, acc.origin);
    double variance = acc.squares / most(acc.n, 1.0);
    store_number(a.reduction.dtype, a.second, channel, variance);
    ((Line<double>*)a.table)[channel] = {acc.origin, 1 / deviation(variance, a.epsilon), 0, 0};
  }
};

KERNEL(batch_statistics, NormSumArgs, 256) { reduce<BatchStatistics>(a, a.reduction); }

// The outputs are the gradients of the weight and the bias. With no variance the
// statistics were the batch's, and what rounding took from them is found again.
template <class T> struct BatchSums {
  struct Acc {
    double sum, dot, gaps, squares;
  };
  static DEVICE Acc start(const NormSumArgs&) { return {}; }
  static DEVICE Acc merge(const NormSumArgs&, Acc x, Acc y) { return {x.sum + y.sum, x.dot + y.dot, x.gaps + y.gaps, x.squares + y.squares}; }
  static DEVICE void fold(const NormSumArgs& a, Acc& acc, const Batch& batch) {
    double x[4], grad[4], mean = ((const T*)a.mean)[batch.output];
    load_four_of<T>(a.reduction.in, batch.at, x);
    load_four_of<T>(a.grad, batch.at, grad);
    FOUR(j) if (j < batch.count) {
      double gap = x[j] - mean;
      acc.sum += grad[j], acc.dot += grad[j] * gap, acc.gaps += gap, acc.squares += gap * gap;
    }
  }
  static DEVICE void finish(const NormSumArgs& a, i64 c, Acc acc) {
    double n = most(a.reduction.count, i64(1)), offset = a.variance ? 0 : acc.gaps / n, dot = acc.dot - offset * acc.sum;
    double variance = a.variance ? ((const T*)a.variance)[c] : most(acc.squares / n - offset * offset, 0.0);
    double inverse = 1 / deviation(variance, a.epsilon), weight = a.weight ? ((const T*)a.weight)[c] : 1;
    ((T*)a.reduction.out)[c] = T(dot * inverse);
    ((T*)a.second)[c] = T(acc.sum);
    ((Line<double>*)a.table)[c] = through_statistics(((const T*)a.mean)[c] + offset, inverse, weight, acc.sum, dot, a.reduction.count);
  }
};

KERNEL(batch_sums_f32, NormSumArgs, 256) { reduce<BatchSums<float>>(a, a.reduction); }
KERNEL(batch_sums_f64, NormSumArgs, 256) { reduce<BatchSums<double>>(a, a.reduction); }

struct BatchArgs {
  void* out;
  const void *x, *grad;  // a gradient has no x unless the statistics were the batch's
  const void *mean, *variance, *weight, *bias, *lines;
  double epsilon;
  i64 count, quads;  // in quads, if planes are made of aligned ones
  Divisor plane, channels;
};

// L is double if there is a table of lines, and otherwise T.
template <class T, class L> DEVICE Line<L> channel_line(const BatchArgs& a, i64 i) {
  i64 planes = a.plane.quotient(i), c = a.channels.peel(planes);
  const Line<L>* lines = (const Line<L>*)a.lines;
  if (a.grad) return lines[c];
  L weight = a.weight ? ((const T*)a.weight)[c] : 1, bias = a.bias ? ((const T*)a.bias)[c] : 0;
  if (lines) return {lines[c].mean, weight * lines[c].scale, bias, 0};
  return {((const T*)a.mean)[c], weight / deviation(((const T*)a.variance)[c], a.epsilon), bias, 0};
}

template <class T, class L> DEVICE void batch_apply(const BatchArgs& a) {
  auto apply = [&](const Line<L>& line, T x, T grad) {
    L v = a.x ? (x - line.mean) * line.scale + line.shift : 0;
    return T(a.grad ? v + grad * line.gain : v);
  };
  Quad<T> x = {}, grad = {};
  if (a.quads) {
    i64 i = thread_number();
    if (i >= a.count) return;
    if (a.x) x = quad_at((const T*)a.x + 4 * i);
    if (a.grad) grad = quad_at((const T*)a.grad + 4 * i);
    Line<L> line = channel_line<T, L>(a, i);
    FOUR(j) x.v[j] = apply(line, x.v[j], grad.v[j]);
    quad_at((T*)a.out + 4 * i) = x;
    return;
  }
  FOUR(j) {
    i64 i = first_of_four() + j * blockDim.x;
    if (i < a.count && a.x) x.v[j] = ((const T*)a.x)[i];
    if (i < a.count && a.grad) grad.v[j] = ((const T*)a.grad)[i];
  }
  FOUR(j) {
    i64 i = first_of_four() + j * blockDim.x;
    if (i < a.count) ((T*)a.out)[i] = apply(channel_line<T, L>(a, i), x.v[j], grad.v[j]);
  }
}

KERNEL(batch_apply_f32, BatchArgs, 256) { a.lines ? batch_apply<float, double>(a) : batch_apply<float, float>(a); }
KERNEL(batch_apply_f64, BatchArgs, 256) { batch_apply<double, double>(a); }

struct RunningArgs {
  void *running_mean, *running_variance;
  i64* batches;  // or null
  const void *mean, *variance;
  i64 dtype, channels;
  double momentum, unbias;
};

KERNEL(update_running, RunningArgs, 256) {
  i64 c = thread_number();
  if (c == 0 && a.batches) ++*a.batches;
  if (c >= a.channels) return;
  auto move = [&](void* running, const void* latest, double gain) {
    store_number(a.dtype, running, c, (1 - a.momentum) * load_float(a.dtype, running, c) + gain * load_float(a.dtype, latest, c));
  };
  move(a.running_mean, a.mean, a.momentum);
  move(a.running_variance, a.variance, a.momentum * a.unbias);
}

struct RowStatistics {
  double mean, inverse;
};

struct LayerArgs {
  void* out;
  const void *x, *grad, *weight, *bias;
  RowStatistics* statistics;  // left by the gradient for layer_sums
  i64 rows, width, log_lanes;
  double epsilon;
};

template <class T> DEVICE RowStatistics row_statistics(const LayerArgs& a, const Team& team, const T* x, i64 n) {
  auto load = [&](i64 i) { return x[i]; };
  double origin = n > 0 ? x[0] : 0, mean = 0, squares = 0;  // so the mean of equal values is exact
  team.each(n, load, [&](i64, T v) { mean += v - origin; });
  mean = origin + team.sum(mean) / a.width;
  team.each(n, load, [&](i64, T v) { squares += (v - mean) * (v - mean); });
  return {mean, 1 / deviation(team.sum(squares) / a.width, a.epsilon)};
}

template <class T> DEVICE void layer_norm(const LayerArgs& a) {
  Team team(a.log_lanes);
  i64 n = team.number < a.rows ? a.width : 0;
  const T *x = (const T*)a.x + team.number * n, *weight = (const T*)a.weight, *bias = (const T*)a.bias;
  T* y = (T*)a.out + team.number * n;
  RowStatistics row = row_statistics(a, team, x, n);
  team.each(n, [&](i64 i) { return T((x[i] - row.mean) * row.inverse) * (weight ? weight[i] : 1) + (bias ? bias[i] : 0); },
            [&](i64 i, T v) { y[i] = v; });
}

template <class T> DEVICE void layer_norm_grad(const LayerArgs& a) {
  Team team(a.log_lanes);
  i64 n = team.number < a.rows ? a.width : 0;
  const T *x = (const T*)a.x + team.number * n, *grad = (const T*)a.grad + team.number * n, *weight = (const T*)a.weight;
  T* dx = (T*)a.out + team.number * n;
  RowStatistics row = row_statistics(a, team, x, n);
  if (n > 0 && team.lane == 0) a.statistics[team.number] = row;
  struct Element {
    T x, grad;
  };
  auto load = [&](i64 i) { return Element{x[i], weight ? grad[i] * weight[i] : grad[i]}; };
  double sum = 0, dot = 0;
  team.each(n, load, [&](i64, Element e) { sum += e.grad, dot += e.grad * (e.x - row.mean); });
  sum = team.sum(sum), dot = team.sum(dot);
  Line<double> line = through_statistics(row.mean, row.inverse, 1, sum, dot, a.width);
  team.each(n, load, [&](i64 i, Element e) { dx[i] = T((e.x - line.mean) * line.scale + line.shift + e.grad * line.gain); });
}

KERNEL(layer_norm_f32, LayerArgs, 1024) { layer_norm<float>(a); }
KERNEL(layer_norm_f64, LayerArgs, 1024) { layer_norm<double>(a); }
KERNEL(layer_norm_grad_f32, LayerArgs, 1024) { layer_norm_grad<float>(a); }
KERNEL(layer_norm_grad_f64, LayerArgs, 1024) { layer_norm_grad<double>(a); }

// The outputs are the gradients of the weight and the bias.
template <class T> struct LayerSums {
  struct Acc {
    double sum, dot;
  };
  static DEVICE Acc start(const NormSumArgs&) { return {}; }
  static DEVICE Acc merge(const NormSumArgs&, Acc x, Acc y) { return {x.sum + y.sum, x.dot + y.dot}; }
  static DEVICE void fold(const NormSumArgs& a, Acc& acc, const Batch& batch) {
    double x[4], grad[4];
    load_four_of<T>(a.reduction.in, batch.at, x);
    load_four_of<T>(a.grad, batch.at, grad);
    FOUR(j) if (j < batch.count) {
      RowStatistics row = ((const RowStatistics*)a.table)[batch.number[j]];
      acc.sum += grad[j], acc.dot += grad[j] * ((x[j] - row.mean) * row.inverse);
    }
  }
  static DEVICE void finish(const NormSumArgs& a, i64 column, Acc acc) {
    ((T*)a.reduction.out)[column] = T(acc.dot);
    ((T*)a.second)[column] = T(acc.sum);
  }
};

KERNEL(layer_sums_f32, NormSumArgs, 256) { reduce<LayerSums<float>>(a, a.reduction); }
KERNEL(layer_sums_f64, NormSumArgs, 256) { reduce<LayerSums<double>>(a, a.reduction); }

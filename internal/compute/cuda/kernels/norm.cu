// Batch, layer, RMS and group normalisation, with sums in float64.
#include "reduce.h"
#include "rows.h"

// unit_for returns what to multiply values of up to a size by, so that float64 holds their squares.
DEVICE double unit_for(double size) { return size > 0x1p400 ? 0x1p-600 : 1; }

// Statistics normalise a row or a channel. The mean and the inverse of the deviation are
// those of its values times the unit.
struct Statistics {
  double unit, mean, inverse;

  DEVICE double gap(double x) const { return x * unit - mean; }
  DEVICE double normalized(double x) const { return gap(x) * inverse; }
};

DEVICE Statistics statistics_of(double unit, double mean, double variance, double epsilon) {
  // In a small unit epsilon is lost, and counts only beside equal values.
  return {unit, mean, 1 / (variance == 0 ? sqrt(epsilon) * unit : sqrt(variance + epsilon * unit * unit))};
}

// A Slope gives an input's gradient, from that of its normalised value. It has the means
// of that gradient, and of its products with the normalised values.
struct Slope {
  double shift, tilt;

  DEVICE double gradient(const Statistics& s, double x, double grad) const {
    return (grad - shift - tilt * s.normalized(x)) * (s.inverse * s.unit);
  }
};

struct Channel {
  Statistics statistics;
  Slope slope;
};

// The reductions run over x, and have the same offsets in the gradient.
struct NormSumArgs {
  void* second;  // output, or null
  const void *grad, *mean, *variance;
  void* table;  // each Channel to fill, or each row's Statistics to read
  i64 measured;  // the channels have their units
  double epsilon;
  Divisor width;  // of a row
  i64 grad_dtype;  // for rows
  Reduction reduction;
};

DEVICE Channel& channel_at(const NormSumArgs& a, i64 c) { return ((Channel*)a.table)[c]; }
DEVICE double unit_at(const NormSumArgs& a, i64 c) { return a.measured ? channel_at(a, c).statistics.unit : 1; }

// BatchUnits is for float64, which alone can need a unit.
struct BatchUnits {
  typedef double Acc;
  static DEVICE Acc start(const NormSumArgs&) { return 0; }
  static DEVICE void fold(const NormSumArgs& a, Acc& acc, const Batch& batch) {
    double x[4];
    load_four_of<double>(a.reduction.in, batch.at, x);
    FOUR(j) acc = most(acc, fabs(x[j]));
  }
  static DEVICE Acc merge(const NormSumArgs&, Acc x, Acc y) { return most(x, y); }
  static DEVICE void finish(const NormSumArgs& a, i64 c, Acc acc) { channel_at(a, c).statistics.unit = unit_for(acc); }
};

KERNEL(batch_units, NormSumArgs, 256) { reduce<BatchUnits>(a, a.reduction); }

struct BatchStatistics {
  typedef Moments Acc;
  static DEVICE Acc start(const NormSumArgs&) { return {}; }
  static DEVICE void fold(const NormSumArgs& a, Acc& acc, const Batch& batch) {
    double x[4], unit = unit_at(a, batch.output);
    load_four(a.reduction.dtype, a.reduction.in, batch.at, x);
    FOUR(j) if (j < batch.count) acc.add(x[j] * unit);
  }
  static DEVICE Acc merge(const NormSumArgs&, Acc x, Acc y) { return x.merged(y); }
  static DEVICE void finish(const NormSumArgs& a, i64 c, Acc acc) {
    acc = acc.centred();
    double unit = unit_at(a, c), variance = acc.squares / most(acc.n, 1.0);
    store_number(a.reduction.dtype, a.reduction.out, c, acc.origin / unit);
    store_number(a.reduction.dtype, a.second, c, variance / unit / unit);
    channel_at(a, c).statistics = statistics_of(unit, acc.origin, variance, a.epsilon);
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
    double x[4], grad[4], unit = unit_at(a, batch.output), mean = ((const T*)a.mean)[batch.output] * unit;
    load_four_of<T>(a.reduction.in, batch.at, x);
    load_four_of<T>(a.grad, batch.at, grad);
    FOUR(j) if (j < batch.count) {
      double gap = x[j] * unit - mean;
      acc.sum += grad[j], acc.dot += grad[j] * gap, acc.gaps += gap, acc.squares += gap * gap;
    }
  }
  static DEVICE void finish(const NormSumArgs& a, i64 c, Acc acc) {
    double n = most(a.reduction.count, i64(1)), offset = a.variance ? 0 : acc.gaps / n, unit = unit_at(a, c);
    double variance = a.variance ? ((const T*)a.variance)[c] : most(acc.squares / n - offset * offset, 0.0);
    Statistics s = statistics_of(unit, ((const T*)a.mean)[c] * unit + offset, variance, a.epsilon);
    double dot = (acc.dot - offset * acc.sum) * s.inverse;
    ((T*)a.reduction.out)[c] = T(dot);
    ((T*)a.second)[c] = T(acc.sum);
    channel_at(a, c) = {s, {acc.sum / n, dot / n}};
  }
};

KERNEL(batch_sums_f32, NormSumArgs, 256) { reduce<BatchSums<float>>(a, a.reduction); }
KERNEL(batch_sums_f64, NormSumArgs, 256) { reduce<BatchSums<double>>(a, a.reduction); }

struct BatchArgs {
  void* out;
  const void *x, *grad;  // a gradient has no x unless the statistics were the batch's
  const void *mean, *variance, *weight, *bias;
  const Channel* table;  // or null, to normalise by the mean and the variance
  double epsilon;
  i64 count, quads;  // in quads, if planes are made of aligned ones
  Divisor plane, channels;
};

// each_in_batch sets each element to what the function for its channel makes of x and grad.
template <class T, class For> DEVICE void each_in_batch(const BatchArgs& a, For function_for) {
  auto function_at = [&](i64 i) {
    i64 planes = a.plane.quotient(i), c = a.channels.peel(planes);
    return function_for(c, a.weight ? ((const T*)a.weight)[c] : T(1), a.bias ? ((const T*)a.bias)[c] : T(0));
  };
  Quad<T> x = {}, grad = {};
  if (a.quads) {
    i64 i = thread_number();
    if (i >= a.count) return;
    if (a.x) x = quad_at((const T*)a.x + 4 * i);
    if (a.grad) grad = quad_at((const T*)a.grad + 4 * i);
    auto function = function_at(i);
    FOUR(j) x.v[j] = function(x.v[j], grad.v[j]);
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
    if (i < a.count) ((T*)a.out)[i] = function_at(i)(x.v[j], grad.v[j]);
  }
}

// The values' own statistics are used in float64, since a float32 may not hold them.
template <class T> DEVICE void batch_apply(const BatchArgs& a) {
  if (!a.table) {
    return each_in_batch<T>(a, [&](i64 c, T weight, T bias) {
      T mean = ((const T*)a.mean)[c], scale = weight / sqrt(T(((const T*)a.variance)[c] + a.epsilon));
      return [=](T x, T) { return (x - mean) * scale + bias; };
    });
  }
  each_in_batch<T>(a, [&](i64 c, T weight, T bias) {
    Channel own = a.table[c];
    bool forward = !a.grad, trained = a.x;
    return [=](T x, T grad) {
      if (forward) return T(own.statistics.normalized(x) * weight + bias);
      return T(weight * (trained ? own.slope.gradient(own.statistics, x, grad) : grad * own.statistics.inverse));
    };
  });
}

KERNEL(batch_apply_f32, BatchArgs, 256) { batch_apply<float>(a); }
KERNEL(batch_apply_f64, BatchArgs, 256) { batch_apply<double>(a); }

// Each row is one of some groups of channels. In a layer norm there is one group, and a plane is one element.
struct LayerArgs {
  RowValues out, x, grad, weight, bias;
  Statistics* statistics;  // left by the gradient for layer_sums
  i64 width, uncentred, group_channels;
  double epsilon;
  Divisor groups, plane;
  RowSplit split;
};

template <class S> struct Row : Share {
  typedef Real<S> T;
  const LayerArgs& a;
  i64 start, first_channel;
  Statistics statistics;

  DEVICE explicit Row(const LayerArgs& a) : Share(a.split), a(a), start(row * a.width) {
    i64 image = row;
    first_channel = a.groups.peel(image) * a.group_channels;
    span(a.width);
  }

  DEVICE T x(i64 i) const { return a.x.get<S>(start + i); }
  DEVICE T parameter(const RowValues& all, i64 i, T otherwise) const { return all.at ? all.get<S>(first_channel + a.plane.quotient(i)) : otherwise; }

  // measure takes a fold for the squares, one for the mean, and for float64 one for the unit.
  DEVICE bool measure() {
    auto load = [&](i64 i) { return x(i); };
    double unit = 1, mean = 0, gaps[1] = {}, squares[1] = {};
    if constexpr (sizeof(T) == 8) {
      double size = 0;
      if (!greatest(size, [&](i64 i) { return fabs(x(i)); })) return false;
      unit = unit_for(size);
    }
    if (!a.uncentred) {
      double origin = kept([&] { return a.width > 0 ? x(0) * unit : 0; });  // so the mean of equal values is exact
      if (!sum(gaps, load, [&](i64, T v) { gaps[0] += v * unit - origin; })) return false;
      mean = origin + gaps[0] / a.width;
    }
    if (!sum(squares, load, [&](i64, T v) { squares[0] += (v * unit - mean) * (v * unit - mean); })) return false;
    statistics = statistics_of(unit, mean, squares[0] / a.width, a.epsilon);
    return true;
  }
};

template <class S> DEVICE void layer_norm(const LayerArgs& a) {
  typedef Real<S> T;
  Row<S> row(a);
  if (!row.measure()) return;
  row.each([&](i64 i) { return T(row.statistics.normalized(row.x(i))) * row.parameter(a.weight, i, 1) + row.parameter(a.bias, i, 0); },
           [&](i64 i, T v) { a.out.set<S>(row.start + i, v); });
}

template <class S> DEVICE void layer_norm_grad(const LayerArgs& a) {
  Row<S> row(a);
  if (!row.measure()) return;
  const Statistics& s = row.statistics;
  if (row.leads()) a.statistics[row.row] = s;
  struct Element {
    Real<S> x, grad;
  };
  auto load = [&](i64 i) { return Element{row.x(i), a.grad.get<S>(row.start + i) * row.parameter(a.weight, i, 1)}; };
  double sums[2] = {};
  if (!row.sum(sums, load, [&](i64, Element e) { sums[0] += e.grad, sums[1] += e.grad * s.gap(e.x); })) return;
  Slope slope = {a.uncentred ? 0 : sums[0] / a.width, sums[1] * s.inverse / a.width};
  row.each(load, [&](i64 i, Element e) { a.out.set<S>(row.start + i, slope.gradient(s, e.x, e.grad)); });
}

KERNEL(layer_norm_h16, LayerArgs, 1024) { layer_norm<u16>(a); }
KERNEL(layer_norm_f32, LayerArgs, 1024) { layer_norm<float>(a); }
KERNEL(layer_norm_f64, LayerArgs, 1024) { layer_norm<double>(a); }
KERNEL(layer_norm_grad_h16, LayerArgs, 1024) { layer_norm_grad<u16>(a); }
KERNEL(layer_norm_grad_f32, LayerArgs, 1024) { layer_norm_grad<float>(a); }
KERNEL(layer_norm_grad_f64, LayerArgs, 1024) { layer_norm_grad<double>(a); }

// The outputs are the gradients of the weight and the bias.
struct LayerSums {
  struct Acc {
    double sum, dot;
  };
  static DEVICE Acc start(const NormSumArgs&) { return {}; }
  static DEVICE Acc merge(const NormSumArgs&, Acc x, Acc y) { return {x.sum + y.sum, x.dot + y.dot}; }
  static DEVICE void fold(const NormSumArgs& a, Acc& acc, const Batch& batch) {
    double x[4], grad[4];
    load_four(a.reduction.dtype, a.reduction.in, batch.at, x);
    load_four(a.grad_dtype, a.grad, batch.at, grad);
    FOUR(j) if (j < batch.count) {
      Statistics row = ((const Statistics*)a.table)[a.width.quotient(batch.at[j])];
      acc.sum += grad[j], acc.dot += grad[j] * row.normalized(x[j]);
    }
  }
  static DEVICE void finish(const NormSumArgs& a, i64 column, Acc acc) {
    store_number(a.reduction.out_dtype, a.reduction.out, column, acc.dot);
    if (a.second) store_number(a.reduction.out_dtype, a.second, column, acc.sum);
  }
};

KERNEL(layer_sums, NormSumArgs, 256) { reduce<LayerSums>(a, a.reduction); }

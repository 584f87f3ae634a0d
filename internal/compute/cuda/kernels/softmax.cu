// Softmax and the losses of class labels, with a team for each row.
#include "reduce.h"
#include "rows.h"

struct SoftmaxArgs {
  RowValues out, in, grad;  // a gradient has the softmax as its input
  i64 count, logarithm;
  Divisor inner;
  RowSplit split;
};

// A Normalizer is the sum of exp(x - top) over a row whose greatest element is top.
template <class T> struct Normalizer {
  T top = T(-infinity());
  double sum[1] = {};

  // find takes two folds. A NaN spoils the sum.
  template <class Load> DEVICE bool find(Share& share, Load load) {
    return share.greatest(top, load) && share.sum(sum, load, [&](i64, T v) { sum[0] += exp(v - top); });
  }
};

// A Line is a share of a row along any axis.
struct Line : Share {
  i64 start, stride;

  DEVICE explicit Line(const SoftmaxArgs& a) : Share(a.split), stride(a.inner.value) {
    i64 outer = row, column = a.inner.peel(outer);
    start = outer * a.count * stride + column;
    span(a.count);
  }
  DEVICE i64 at(i64 i) const { return start + i * stride; }
};

template <class S> DEVICE void softmax(const SoftmaxArgs& a) {
  typedef Real<S> T;
  Line line(a);
  Normalizer<T> e;
  auto x = [&](i64 i) { return a.in.get<S>(line.at(i)); };
  if (!e.find(line, x)) return;
  T total = T(a.logarithm ? log(e.sum[0]) : e.sum[0]);
  line.each(x, [&](i64 i, T v) { a.out.set<S>(line.at(i), a.logarithm ? v - e.top - total : exp(v - e.top) / total); });
}

template <class S> DEVICE void softmax_grad(const SoftmaxArgs& a) {
  typedef Real<S> T;
  struct Element {
    T y, grad;
  };
  Line line(a);
  auto load = [&](i64 i) { return Element{a.in.get<S>(line.at(i)), a.grad.get<S>(line.at(i))}; };
  double sum[1] = {};
  if (!line.sum(sum, load, [&](i64, Element e) { sum[0] += a.logarithm ? e.grad : e.grad * e.y; })) return;
  T total = T(sum[0]);
  line.each(load, [&](i64 i, Element e) { a.out.set<S>(line.at(i), a.logarithm ? e.grad - exp(e.y) * total : e.y * (e.grad - total)); });
}

KERNEL(softmax_grad_h16, SoftmaxArgs, 1024) { softmax_grad<u16>(a); }
KERNEL(softmax_grad_f32, SoftmaxArgs, 1024) { softmax_grad<float>(a); }
KERNEL(softmax_grad_f64, SoftmaxArgs, 1024) { softmax_grad<double>(a); }
KERNEL(softmax_h16, SoftmaxArgs, 1024) { softmax<u16>(a); }
KERNEL(softmax_f32, SoftmaxArgs, 1024) { softmax<float>(a); }
KERNEL(softmax_f64, SoftmaxArgs, 1024) { softmax<double>(a); }

struct Labels {
  const i64* labels;
  const void* weights;  // null for all ones
  i64 dtype, classes, ignore;

  // A label that is out of range is refused by a check, which may be late.
  DEVICE bool counts(i64 label) const { return label != ignore && u64(label) < u64(classes); }
  DEVICE double weight(i64 label) const { return weights ? load_float(dtype, weights, label) : 1; }
};

struct LabelWeightArgs {
  Labels labels;
  Reduction reduction;
};

struct LabelWeight {
  typedef double Acc;
  static DEVICE Acc start(const LabelWeightArgs&) { return 0; }
  static DEVICE void fold(const LabelWeightArgs& a, Acc& acc, const Batch& batch) {
    i64 label[4];
    load_four_of<i64>(a.reduction.in, batch.at, label);
    FOUR(j) if (j < batch.count && a.labels.counts(label[j])) acc += a.labels.weight(label[j]);
  }
  static DEVICE Acc merge(const LabelWeightArgs&, Acc x, Acc y) { return x + y; }
  static DEVICE void finish(const LabelWeightArgs& a, i64, Acc acc) { *(double*)a.reduction.out = acc; }
};

KERNEL(label_weight, LabelWeightArgs, 256) { reduce<LabelWeight>(a, a.reduction); }

struct LossArgs {
  RowValues out, scores, grad;
  const double* divisor;  // null for 1
  Labels labels;
  i64 logits;
  double smoothing;
  RowSplit split;
};

struct LossRow : Share {
  i64 label, start;
  bool counts;
  double divisor;

  DEVICE explicit LossRow(const LossArgs& a)
      : Share(a.split), label(exists() ? a.labels.labels[row] : -1), start(row * a.labels.classes), counts(a.labels.counts(label)), divisor(a.divisor ? *a.divisor : 1) {
    span(counts ? a.labels.classes : 0);
  }
};

template <class S> DEVICE void class_loss(const LossArgs& a) {
  LossRow row(a);
  auto score = [&](i64 i) { return a.scores.get<S>(row.start + i); };
  double top = 0, log_sum = 0, all[1] = {};
  if (a.logits) {
    Normalizer<Real<S>> e;
    if (!e.find(row, score)) return;
    top = e.top, log_sum = log(e.sum[0]);
  }
  auto term = [&](i64 i) { return a.labels.weight(i) * (top - score(i) + log_sum); };
  if (a.smoothing > 0 && !row.sum(all, term, [&](i64, double v) { all[0] += v; })) return;
  if (row.leads()) a.out.set<S>(row.row, (row.counts ? (1 - a.smoothing) * term(row.label) + a.smoothing / a.labels.classes * all[0] : 0) / row.divisor);
}

template <class S> DEVICE void class_loss_grad(const LossArgs& a) {
  typedef Real<S> T;
  LossRow row(a);
  auto score = [&](i64 i) { return a.scores.get<S>(row.start + i); };
  Normalizer<T> e;
  if (a.logits && !e.find(row, score)) return;
  bool weighted = a.smoothing > 0 && a.labels.weights;
  double all[1] = {weighted ? 0 : double(a.labels.classes)};
  if (weighted && !row.sum(all, [&](i64 i) { return a.labels.weight(i); }, [&](i64, double v) { all[0] += v; })) return;
  if (!row.counts) {
    row.span(a.labels.classes);
    return row.each([](i64) { return 0; }, [&](i64 i, int) { a.out.set<S>(row.start + i, T(0)); });
  }
  double g = a.grad.get<S>(row.row) / row.divisor, own = (1 - a.smoothing) * a.labels.weight(row.label);
  double spread = a.smoothing / a.labels.classes;
  T gain = T(g * (own + spread * all[0])), total = T(e.sum[0]);
  row.each([&](i64 i) { return a.logits ? score(i) : T(0); }, [&](i64 i, T score) {
    T v = a.logits ? exp(score - e.top) / total * gain : 0;
    if (i == row.label) v -= T(g * own);
    a.out.set<S>(row.start + i, a.smoothing > 0 ? v - T(g * spread * a.labels.weight(i)) : v);
  });
}

KERNEL(class_loss_h16, LossArgs, 1024) { class_loss<u16>(a); }
KERNEL(class_loss_f32, LossArgs, 1024) { class_loss<float>(a); }
KERNEL(class_loss_f64, LossArgs, 1024) { class_loss<double>(a); }
KERNEL(class_loss_grad_h16, LossArgs, 1024) { class_loss_grad<u16>(a); }
KERNEL(class_loss_grad_f32, LossArgs, 1024) { class_loss_grad<float>(a); }
KERNEL(class_loss_grad_f64, LossArgs, 1024) { class_loss_grad<double>(a); }

import torch

from table import *


def sort(descending, part):
    return lambda x, axis: x.sort(dim=axis, descending=descending, stable=True)[part]


def first(descending):
    return lambda x, axis, k: [part.narrow(axis, 0, k) for part in x.sort(dim=axis, descending=descending, stable=True)]


def running(f):
    def reference(x, *axes):
        x = x if axes else x.flatten()
        for axis in axes or (0,):
            x = f(x, axis)
        return x

    return reference


def grouped(x, axes):
    axes = axes or tuple(range(x.dim()))
    return x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))


def quantile(x, q, *axes):
    return grouped(x if x.is_floating_point() else x.float(), axes).quantile(q, -1)


def norm(keep):
    return lambda x, p, *axes: torch.linalg.vector_norm(x if x.is_floating_point() else x.float(), p, axes or None, keep)


SORTS = [("Sort", sort(False, 0)), ("ArgSort", sort(False, 1)), ("SortDescending", sort(True, 0)), ("ArgSortDescending", sort(True, 1))]
x, empty = rand(f64, 2, 3, 4), rand(f64, 2, 0, 3)
for dtype in DTYPES:
    a = rand(dtype, 2, 7)
    for name, reference in SORTS:
        case(name, reference, a, -1)
    case("TopK", first(True), a, 1, 3)
    case("BottomK", first(False), a, 0, 1)
    case("CumSum", running(torch.cumsum), a, 1)
    case("CumProd", running(torch.cumprod), a, 0)
    case("Unique", lambda x: x.unique(return_counts=True), a, grad=False)
    case("Quantile", quantile, a, 0.3, 1)
    case("Norm", lambda x, *axes: norm(False)(x, 2, *axes), a, 1)
    if dtype != boolean:
        case("Median", lambda x, *axes: grouped(x, axes).median(-1)[0], a)
        case("SearchSorted", torch.searchsorted, a[0].sort()[0], a, grad=False)
        case("Diff", lambda x, axis: x.diff(dim=axis), a, 1)
extremes = of(i64, [2**63 - 1, -(2**63), 0, -1, 2**53 + 1, 2**53])
for name, reference in SORTS:
    for args in [(x, 0), (x, 1), (empty, 1), (empty, 2), (extremes, 0), (of(i32, [2**31 - 1, -(2**31), 0]), 0)]:
        case(name, reference, *args)
    for dtype in FLOATS:
        case(name, reference, special(dtype).repeat(2), 0, smooth=False)
for name, reference, calls in [
    ("TopK", first(True), [(x, 1, 0), (x, -1, 4), (rand(f64, 50), 0, 2)]),
    ("CumSum", running(torch.cumsum), [(x,), (x, 0), (x, 2, 1), (empty, 1), (x[0, 0, 0],), (rand(f64, 20), 0)]),
    ("CumProd", running(torch.cumprod), [(x,), (x, 1, 2), (empty, 0), (of(f64, [[2, 0, 3, 0, 5], [0, 1, 2, 3, 4]]), 1)]),
    ("Median", lambda x, *axes: grouped(x, axes).median(-1)[0], [(x, 2), (x, 0, 2), (empty, 0)]),
    ("Quantile", quantile, [(x, 0.5), (x, 0.0, 1), (x, 1.0, -1, 0)]),
    ("BinCount", lambda x, n: x.flatten().bincount(minlength=n), [(indexes(4, 3, 5), 6), (indexes(2, 0), 2), (indexes(3, 9).to(u8), 3)]),
    ("Diff", lambda x, axis: x.diff(dim=axis), [(x, 0), (empty, 1)]),
    ("Norm", lambda x, *axes: norm(False)(x, 2, *axes), [(x,), (x, 0), (x, 0, 2), (empty, 1), (x.float(), 0)]),
    ("NormKeep", lambda x, *axes: norm(True)(x, 2, *axes), [(x, 1)]),
    ("PNorm", norm(False), [(x, p, 1) for p in (0.5, 1.0, 3.0, inf)] + [(x.float(), 3.0), (rand(i32, 5), 1.0)]),
    ("PNormKeep", norm(True), [(x, 1.5, -1), (x, 1.0, 0)]),
    ("PopVar", lambda x, *axes: x.var(axes or None, correction=0), [(x,), (x, 1), (x[:1], 0)]),
    ("PopVarKeep", lambda x, *axes: x.var(axes, correction=0, keepdim=True), [(x, 0, 2)]),
    ("PopStd", lambda x, *axes: x.std(axes or None, correction=0), [(x,), (x.float(), 1)]),
    ("PopStdKeep", lambda x, *axes: x.std(axes, correction=0, keepdim=True), [(x, -1)]),
]:
    for args in calls:
        case(name, reference, *args)
case("Unique", lambda x: x.unique(return_counts=True), empty, grad=False)
case("PNorm", norm(False), x * (x > 0), 0.0, 1, grad=False)
for p in (0.5, 2.0, 3.0):
    case("PNorm", norm(False), of(f64, [[0, 0], [0, -2]]), p, 1, smooth=False)
for dtype in FLOATS:
    odd = of(dtype, [[1, nan, 3, 2], [inf, 1, -inf, 0], [inf, nan, 0, 0], [0, 1, 2, 3]])
    for axis in (0, 1):
        for p in (2.0, 3.0):
            case("PNorm", norm(False), odd, p, axis, grad=False)
        case("CumSum", running(torch.cumsum), odd, axis, grad=False)
        case("Median", lambda x, axis: x.median(axis)[0], odd, axis, grad=False)
    case("SearchSorted", torch.searchsorted, of(dtype, [-inf, 0, 0, 1, inf]), special(dtype), grad=False)

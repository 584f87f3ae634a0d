"""Every gradient at zeros, ties and extremes. corners_test.go checks that no op is left out."""
import itertools
import typing

import torch
import torch.nn.functional as F
from torch import linalg

# isort: split
from table import FLOATS, boolean, case, corner, f32, f64, i64, inf, of, rand

Tensor = torch.Tensor
Function = typing.Callable[..., typing.Any]


def both(call: str, reference: Function, *args: typing.Any, **options: typing.Any) -> None:
    """Adds a case, and another in which the loss leaves the result out, as it would padding."""
    corner(call, reference, *args, **options)
    corner(call, reference, *args, masked=True, **options)


def named(**references: Function) -> typing.Iterable[tuple[str, Function]]:
    return references.items()


def sizes(dtype: torch.dtype) -> tuple[float, float]:
    """Small and large. Their squares do not fit a float32, and just fit PyTorch's float64."""
    return (1e-30, 1e30) if dtype == f32 else (1e-150, 1e150)


def edges(dtype: torch.dtype) -> Tensor:
    small, large = sizes(dtype)
    return of(dtype, [0.0, -0.0, 1, -1, 0.5, small, -small, 30, -30, 100, -100, 3, large, -large, inf, -inf])


def pairs(dtype: torch.dtype) -> list[Tensor]:
    small, large = sizes(dtype)
    values = of(dtype, [0, 1, -1, 2, small, -small, large, -large, inf, -inf])
    return list(torch.cartesian_prod(values, values).T)


def rows(dtype: torch.dtype) -> list[Tensor]:
    small, large = sizes(dtype)
    uneven = of(dtype, [1, -1, 2, 0.5])
    plain = [[0, 0, 0, 0], [3, 3, 3, 3], [0, 2, 3, 3], [0, 0, -5, 1], [-2, 2, -2, 1]]
    return [of(dtype, row) for row in plain] + [uneven * small, uneven * large, of(dtype, [large] * 4), of(dtype, [large, small, -small, 1])]


def functions(dtype: torch.dtype) -> None:
    for name in [
        "Sqrt", "Rsqrt", "Reciprocal", "Exp", "Log", "Log1p", "Log2", "Log10", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh",
        "Asinh", "Acosh", "Atanh", "Erf", "Neg", "Abs", "Sign", "Floor", "Ceil", "Round", "Trunc", "Square", "ReLU", "Clone",
    ]:
        both(name, getattr(torch, name.lower()), edges(dtype))
    # These level off. As in PyTorch, a slope that is lost beside 1 may be zero.
    for name, reference in named(Tanh=torch.tanh, Sigmoid=torch.sigmoid, Expm1=torch.expm1, GELU=F.gelu, SiLU=F.silu):
        both(name, reference, edges(dtype), relative="one")
    both("Softplus", lambda x: F.softplus(x, threshold=50), edges(dtype))
    both("LeakyReLU", F.leaky_relu, edges(dtype), 0.1)
    both("PReLU", F.prelu, edges(dtype)[:-2], of(dtype, [0.25]), relative="largest")
    both("PReLU", F.prelu, edges(dtype)[:-2], of(dtype, [0]), relative="largest")
    both("DropRarely", lambda x: F.dropout(x, 1e-14), edges(dtype))
    both("ELU", F.elu, edges(dtype), 1.5)
    both("Clamp", torch.clamp, edges(dtype), -1, 1)
    both("Clamp", torch.clamp, *torch.cartesian_prod(*[of(dtype, [-inf, 0, 1, inf])] * 3).T)
    for exponent in (0, 0.5, 1, 2, 3, -1, -0.5):
        both("Pow", lambda x, e: x ** torch.tensor(float(e)), edges(dtype), exponent)
    for name in ["Add", "Sub", "Mul", "Div", "Pow", "Maximum", "Minimum", "Atan2"]:
        both(name, getattr(torch, name.lower()), *pairs(dtype))
    both("Mod", torch.remainder, *pairs(dtype))
    both("FloorDiv", lambda a, b: torch.div(a, b, rounding_mode="floor"), *pairs(dtype))
    both("Where", torch.where, rand(boolean, 100), *pairs(dtype))


def running_products(x: Tensor, _: int) -> Tensor:
    """One factor at a time, since PyTorch's gradients divide."""
    return torch.stack(list(itertools.accumulate(x, torch.mul)))


def log_sum_exp(x: Tensor, axis: int) -> Tensor:
    """Shifted, since PyTorch's shares of the gradient do not sum to 1 beside a large result."""
    top = x.detach().max().nan_to_num(posinf=0)
    return (x - top).logsumexp(axis) + top


def reductions(dtype: torch.dtype) -> None:
    unlikely, unbounded = of(dtype, [-inf, 1, 1, -inf]), of(dtype, [inf, 1, inf, 0])
    for x in rows(dtype) + [unlikely, unbounded]:
        for name, reference in named(Sum=torch.sum, Mean=torch.mean, Max=torch.amax, Min=torch.amin, CumSum=torch.cumsum):
            corner(name, reference, x, 0)
        corner("Sort", lambda x, axis: x.sort(dim=axis, stable=True)[0], x, 0)
        corner("TopK", lambda x, axis, k: [part[:k] for part in x.sort(dim=axis, descending=True, stable=True)], x, 0, 2)
        corner("Median", lambda x: x.median(0)[0], x)
        for name, reference in named(Var=torch.var, Std=torch.std, LogSumExp=log_sum_exp, Softmax=torch.softmax, LogSoftmax=torch.log_softmax):
            both(name, reference, x, 0, relative="largest")
        both("Norm", linalg.vector_norm, x)
    for x in rows(dtype):
        both("Standardize", lambda x: (x - x.mean()) / (x.std() + 1e-6), x, relative="largest", slack=4)
        corner("Quantile", torch.quantile, x, 0.5)
        for power in (0.5, 1.0, 1.5, inf):
            both("PNorm", linalg.vector_norm, x, power)
    for x in rows(f32) + [of(f32, factors) for factors in ([1e-30, 1e-30], [1e30, 1e30], [1e-30, 1e-30, 1, 1e30], [1e30, 1e30, 0])]:
        both("Prod", lambda x, axis: running_products(x, axis)[-1], x.to(dtype), 0)
        both("CumProd", running_products, x.to(dtype), 0)


def write_through_views(x: Tensor, y: Tensor) -> list[Tensor]:
    z, fresh = x * 2, torch.zeros_like(x)
    z[1] = y
    z[:, 1:].mul_(y[0])
    fresh[0] = z[1]
    return [z, z[:, 1], z[1].expand(2, -1), fresh]


def rearrangements(dtype: torch.dtype) -> None:
    x, twice = edges(dtype).reshape(4, 4), of(i64, [1, 1, 0, 3])
    corner("WriteThroughViews", write_through_views, x, x[0])
    case("As", Tensor.to, x, f64 if dtype == f32 else f32, smooth=False, relative="element")
    for adds in (False, True):
        corner("Insert", lambda x, y, add: torch.cat([x[:3], x[3:7] + y if add else y, x[7:]]), edges(dtype), x[3], adds)
    corner("ThereAndBack", lambda x: x * x, x)
    corner("Reshape", Tensor.reshape, x, 2, 8)
    corner("Transpose", torch.transpose, x, 0, 1)
    corner("Permute", Tensor.permute, x, 1, 0)
    corner("Expand", Tensor.expand, x, 2, 4, 4)
    corner("Slice", lambda x, _, lo, hi: x[:, lo:hi], x, 1, 1, 3)
    corner("At", lambda x, i: x[i], x, 1)
    corner("Diagonal", torch.diagonal, x, 0)
    corner("DiagEmbed", torch.diag_embed, x)
    corner("Triu", torch.triu, x, 1)
    corner("Flip", Tensor.flip, x, 1)
    corner("Concat", lambda axis, *parts: torch.cat(parts, axis), 0, x, x)
    corner("Pad", lambda x, _, before, after: F.pad(x, (before, after)), x, 1, 1, 2)
    corner("IndexSelect", torch.index_select, x, 0, twice)
    corner("Gather", torch.gather, x, 1, twice.expand(4, 4))
    corner("Scatter", torch.scatter, x, 1, twice[:, None], x[:, 3:])
    corner("ScatterAdd", torch.scatter_add, x, 1, twice.expand(4, 4), x)
    corner("MaskedFill", torch.masked_fill, x, x.isinf(), 0)
    corner("Index", lambda x, mask: x[mask], x, x.isfinite())
    corner("Embed", lambda i, w, _: F.embedding(i, w), twice, x, [])


def normalized(x: Tensor, epsilon: float) -> Tensor:
    """By the definition. Even in float64, PyTorch's layers lose small deviations from a large mean."""
    deviations = x - x.mean()
    return deviations / (deviations.square().mean() + epsilon).sqrt()


def layers(dtype: torch.dtype) -> None:
    small, large = sizes(dtype)
    for a, b in [(0, 1), (1, 0), (large, small), (small, large)]:
        both("MatMul", torch.matmul, rand(dtype, 2, 3) * a, rand(dtype, 3, 2) * b, relative="largest")
        both("Affine", F.linear, rand(dtype, 2, 3) * a, rand(dtype, 2, 3) * b, rand(dtype, 2), relative="largest")
        both("Convolve", F.conv2d, rand(dtype, 1, 2, 3, 3) * a, rand(dtype, 2, 2, 3, 3) * b, rand(dtype, 2), [1], [1], [1], 1, relative="largest")
    for value in (0, 3, large, -inf):
        x = torch.full((1, 3, 4), value, dtype=dtype)
        x[0, 2, 2:] = 5
        corner("MaxPool", F.max_pool2d, x, [2, 2], [1], [1], [1], False, relative="largest")
        corner("AvgPool", F.avg_pool2d, x, [2, 2], [1], [1], False, True, relative="largest")
        corner("AdaptiveMaxPool", F.adaptive_max_pool2d, x, [2, 3], relative="largest")
        corner("AdaptiveAvgPool", F.adaptive_avg_pool2d, x, [2, 3], relative="largest")
    uneven = of(dtype, [1, -1, 2, 0])
    for x in rows(dtype) + [uneven * 1e15, uneven * 1.5e38, uneven * 4096 + 2**33]:
        both("NormalizeLayer", lambda x, w, b: normalized(x, 1e-5) * w + b, x, rand(dtype, 4), rand(dtype, 4), relative="largest", slack=4)
        for shape in [(4, 1), (2, 1, 2)]:
            both("BatchStatistics", lambda x, w, b: normalized(x, 1e-3) * w + b, x.reshape(shape), rand(dtype, 1), rand(dtype, 1), relative="largest", slack=4)
    for x, variance in [(uneven, 0), (uneven * 1e30, 1e36)]:
        both("NormalizeBatch", lambda x, m, v, w, b: (x - m) / (v + 1e-5).sqrt() * w + b,
             x.reshape(4, 1), of(dtype, [0]), of(dtype, [variance]), rand(dtype, 1), rand(dtype, 1), relative="largest")
    for scale in (0, 1e4):
        both("Attention", lambda q, k, v, *_: F.scaled_dot_product_attention(q, k, v),
             rand(dtype, 1, 2, 2) * scale, rand(dtype, 1, 3, 2), rand(dtype, 1, 3, 2), False, None, None, None, relative="one")


def binary_cross_entropy(x: Tensor, y: Tensor, *_: typing.Any) -> Tensor:
    """PyTorch bounds the logarithms in the loss, but not in the target's gradient."""
    slope = (-x).log1p().clamp(min=-100) - x.log().clamp(min=-100)
    return F.binary_cross_entropy(x, y.detach(), reduction="none") + (y - y.detach()) * slope.detach()


def losses(dtype: torch.dtype) -> None:
    small, large = sizes(dtype)
    for x in rows(dtype) + [of(dtype, [-inf, 1, 1, -inf])]:
        for target, smoothing in [(of(i64, [1]), 0.0), (of(i64, [1]), 0.25), (of(i64, [-100]), 0.0), (of(dtype, [[0, 0.5, 0.5, 0]]), 0.0)]:
            corner("CrossEntropy", lambda x, y, r, _, ignore, s: F.cross_entropy(x, y, reduction=r, label_smoothing=s),
                   x[None], target, "none", [], -100, smoothing, relative="one")
        corner("NLL", lambda x, y, r, *_: F.nll_loss(x, y, reduction=r), x[None], of(i64, [1]), "none", [], -100)
    both("MSE", lambda x, y, r: F.mse_loss(x, y, reduction=r), *pairs(dtype), "none")
    both("L1", lambda x, y, r: F.l1_loss(x, y, reduction=r), *pairs(dtype), "none")
    both("Huber", F.huber_loss, *pairs(dtype), "none", 1.0)
    both("SmoothL1", lambda x, y, r, b: F.smooth_l1_loss(x, y, reduction=r, beta=b), *pairs(dtype), "none", 2.0)
    chances = of(dtype, [0, small, 0.5, 1])
    both("BinaryCrossEntropy", binary_cross_entropy, *torch.cartesian_prod(chances, chances).T, "none", [])
    both("WithLogits", lambda x, y, r, _: F.binary_cross_entropy_with_logits(x, y, reduction=r),
         *torch.cartesian_prod(edges(dtype)[:-2], of(dtype, [0, 0.5, 1])).T, "none", [], relative="one")
    # Where a target is 0, its own gradient is NaN in F.kl_div.
    both("KLDivergence", lambda x, y, _: y * (y.where(y != 0, 1).log() - x), *torch.cartesian_prod(of(dtype, [0, -1, -large, -inf]), chances).T, "none")


def expanded(a: Tensor) -> Tensor:
    """The determinant by minors, since PyTorch's has no gradient to trust for a singular matrix."""
    if len(a) == 1:
        return a[0, 0]
    return torch.stack([(-1) ** j * a[0, j] * expanded(torch.cat([a[1:, :j], a[1:, j + 1:]], 1)) for j in range(len(a))]).sum()


def signs(vectors: Tensor) -> Tensor:
    return vectors.gather(-1, vectors.abs().argmax(-1, keepdim=True)).sign()


def svd(a: Tensor) -> list[Tensor]:
    u, s, vt = linalg.svd(a, full_matrices=False)
    return [u * signs(vt).mT, s, vt * signs(vt)]


def eigh(a: Tensor) -> list[Tensor]:
    values, vectors = linalg.eigh(a)
    return [values, vectors * signs(vectors.mT).mT]


def matrices(dtype: torch.dtype) -> None:
    small, large = sizes(dtype)
    options: dict[str, typing.Any] = {"relative": "largest", "slack": 20}
    for values in [
        [[0]], [[0, 0], [0, 0]], [[1, 3], [2, 6]], [[0, 1], [0, 2]], [[0, 0, 1], [0, 2, 0], [0, 0, 3]], [[1, 2, 4], [2, 4, 8], [4, 8, 16]],
        [[1, 0, 2, 1], [2, 0, 4, 2], [0, 1, 0, 4], [4, 2, 1, 0]], [[large, 0], [0, small]],
    ]:
        both("Det", expanded, of(dtype, values), **options)
    a = of(dtype, [[4, 1, 0], [1, 3, 0.5], [0, 0.5, 1]])
    for scale in (small, large):
        both("Det", expanded, a[:2, :2] * scale, **options)
        both("Inverse", linalg.inv, a * scale**0.5, **options)
        both("Solve", linalg.solve, a * scale, rand(dtype, 3) * scale, **options)
        both("LeastSquares", lambda a, b: linalg.pinv(a) @ b, a[:, :2] * scale, rand(dtype, 3) * scale, **options)
        for name, reference in {
            "LogDet": linalg.slogdet, "Cholesky": linalg.cholesky, "QR": linalg.qr, "SVD": svd,
            "SingularValues": linalg.svdvals, "Eigh": eigh, "Eigvalsh": linalg.eigvalsh,
        }.items():
            both(name, reference, a * scale, **options)
    both("Solve", linalg.solve, a, torch.zeros(3, dtype=dtype), **options)
    # Repeated values may come in any order, but their sum has one gradient.
    tied = of(dtype, [[2, 0, 0], [0, 2, 0], [0, 0, 1]])
    both("SumOfEigenvalues", lambda a: linalg.eigvalsh(a).sum(), tied, **options)
    both("SumOfSingularValues", lambda a: linalg.svdvals(a).sum(), tied, **options)


for group in (functions, reductions, rearrangements, layers, losses, matrices):
    for float_type in FLOATS:
        group(float_type)

"""Layers, called as nn_test.go has them."""
import torch
import torch.nn.functional as F

from table import *

for dtype in FLOATS:
    for shape in [(3,), (2, 3), (2, 2, 3), (0, 3)]:
        case("Affine", F.linear, rand(dtype, *shape), rand(dtype, 4, 3), rand(dtype, 4))
    case("Affine", F.linear, rand(dtype, 2, 3), rand(dtype, 4, 3), None)

    for x, weight, stride, padding, dilation, groups in [
        ((2, 2, 5, 4), (3, 2, 3, 3), [1], [1], [1], 1), ((1, 4, 6, 5), (2, 2, 3, 2), [2, 1], [0, 2], [1, 2], 2),
        ((2, 3, 5, 5), (3, 1, 3, 3), [2], [1], [1], 3), ((2, 4, 3), (3, 2, 1, 1), [2], [0], [1], 1), ((0, 2, 3, 3), (2, 2, 2, 2), [1], [0], [1], 1),
    ]:
        for bias in (rand(dtype, weight[0]), None):
            case("Convolve", F.conv2d, rand(dtype, *x), rand(dtype, *weight), bias, stride, padding, dilation, groups, slack=4)

    for shape in [(2, 2, 6, 5), (1, 5, 7)]:
        for kernel, stride, padding, ceil in [([2, 2], [2], [0], False), ([3, 2], [2, 1], [1], True), ([3, 3], [2], [1], False)]:
            case("MaxPool", lambda x, k, s, p, d, c: F.max_pool2d(x, k, s, p, d, c), rand(dtype, *shape), kernel, stride, padding, [1], ceil)
            for counted in (True, False):
                case("AvgPool", F.avg_pool2d, rand(dtype, *shape), kernel, stride, padding, ceil, counted)
        case("MaxPool", lambda x, k, s, p, d, c: F.max_pool2d(x, k, s, p, d, c), rand(dtype, *shape), [2, 2], [1], [1], [2], False)
        for size in ([1, 1], [4, 3], [7, 8]):
            case("AdaptiveAvgPool", F.adaptive_avg_pool2d, rand(dtype, *shape), size)
            case("AdaptiveMaxPool", F.adaptive_max_pool2d, rand(dtype, *shape), size)
    case("MaxPool", lambda x, k, s, p, d, c: F.max_pool2d(x, k, s, p, d, c), special(dtype).reshape(1, 3, 5), [2, 2], [1], [0], [1], False, grad=False)


def in_training(x, weight, bias):
    mean, variance = torch.full(x.shape[1:2], 0.5, dtype=x.dtype), torch.full(x.shape[1:2], 2, dtype=x.dtype)
    return F.batch_norm(x, mean, variance, weight, bias, True, 0.3, 1e-3), mean, variance


def by_formula(x, mean, variance, weight, bias):
    """F.batch_norm has no gradient for the statistics."""
    y = (x.movedim(1, -1) - mean) / (variance + 1e-5).sqrt()
    return (y if weight is None else y * weight + bias).movedim(-1, 1)


for dtype in FLOATS:
    for shape in [(4, 3), (2, 3, 4), (1, 3, 2, 3)]:
        for affine in [(rand(dtype, 3), rand(dtype, 3)), (None, None)]:
            case("TrainBatchNorm", in_training, rand(dtype, *shape), *affine, smooth=False, slack=4)
            case("BatchStatistics", lambda x, w, b: in_training(x, w, b)[0], rand(dtype, *shape), *affine, slack=4)
            given = rand(dtype, *shape), rand(dtype, 3), rand(dtype, 3, low=0.5), *affine
            case("NormalizeBatch", F.batch_norm, *given, grad=False)
            case("NormalizeBatch", by_formula, *given, slack=4)
    case("NormalizeBatch", by_formula, rand(dtype, 0, 3), rand(dtype, 3), rand(dtype, 3, low=0.5), rand(dtype, 3), rand(dtype, 3))
    for shape, last in [((5,), (5,)), ((2, 3, 5), (5,)), ((2, 3, 2), (3, 2)), ((0, 5), (5,))]:
        for bias in (rand(dtype, *last), None):
            case("NormalizeLayer", lambda x, w, b: F.layer_norm(x, w.shape, w, b), rand(dtype, *shape), rand(dtype, *last), bias, slack=4)
    case("NormalizeLayer", lambda x, w, b: F.layer_norm(x, (4,)), rand(dtype, 3, 4), None, None, slack=4)

    for index in (indexes(4, 2, 5), indexes(4).to(i32), indexes(4, 0)):
        case("Embed", lambda i, w, _: F.embedding(i, w), index, rand(dtype, 4, 3), [])
    case("Embed", lambda i, w, p: F.embedding(i, w, p[0]), of(i64, [3, 0, 3, 1]), rand(dtype, 4, 3), [-1], smooth=False)


def attention(q, k, v, causal, allow, padding, bias):
    mask = torch.zeros(q.shape[-2], k.shape[-2], dtype=q.dtype) + (0 if bias is None else bias)
    if causal:
        mask = mask.masked_fill(torch.ones_like(mask, dtype=boolean).triu(1), -inf)
    if allow is not None:
        mask = mask.masked_fill(~allow, -inf)
    if padding is not None:
        mask = mask + torch.where(padding[:, None, None], -inf, 0).to(q.dtype)
    return F.scaled_dot_product_attention(q, k, v, mask)


def multihead(q, k, v, weight, bias, out_weight, out_bias, causal, padding):
    layer = torch.nn.MultiheadAttention(4, 2, batch_first=True, dtype=q.dtype)
    state = {"in_proj_weight": weight, "in_proj_bias": bias, "out_proj.weight": out_weight, "out_proj.bias": out_bias}
    hidden = torch.ones(q.shape[-2], k.shape[-2], dtype=boolean).triu(1) if causal else None
    return torch.func.functional_call(layer, state, (q, k, v), {"attn_mask": hidden, "key_padding_mask": padding})[0]


PADDING = of(boolean, [[0, 0, 0, 1], [0, 1, 1, 0]])
BLIND = of(boolean, [[1, 0, 1, 0], [0, 0, 0, 0], [0, 1, 1, 1]])
for dtype in FLOATS:
    for masks in [(False, None, None, None), (True, None, None, None), (False, BLIND, None, None), (True, None, PADDING, rand(dtype, 3, 4))]:
        case("Attention", attention, rand(dtype, 2, 2, 3, 3), rand(dtype, 2, 2, 4, 3), rand(dtype, 2, 2, 4, 2), *masks, slack=4)
    for batch, causal, padding in [((2,), False, None), ((2,), True, PADDING), ((), True, None), ((), False, PADDING[1])]:
        weights = [rand(dtype, *shape, low=-1, high=1) for shape in [(12, 4), (12,), (4, 4), (4,)]]
        case("Multihead", multihead, rand(dtype, *batch, 3, 4), rand(dtype, *batch, 4, 4), rand(dtype, *batch, 4, 4), *weights, causal, padding, slack=8)

for name, reference in [
    ("Identity", torch.nn.Identity()), ("Flatten", torch.nn.Flatten()), ("ReLU", F.relu), ("LeakyReLU", F.leaky_relu), ("ELU", F.elu),
    ("GELU", F.gelu), ("SiLU", F.silu), ("Sigmoid", F.sigmoid), ("Tanh", F.tanh), ("Softplus", F.softplus),
    ("Softmax", lambda x: x.softmax(-1)), ("LogSoftmax", lambda x: x.log_softmax(-1)),
]:
    case("Activation", lambda x, _, f=reference: (f(x), f(x * 2)), rand(f64, 2, 2, 3), name)

import torch
from torch import linalg

from table import *


def symmetric(dtype, *shape):
    """Positive definite, with distinct eigenvalues."""
    a = rand(dtype, *shape, low=-1, high=1)
    a = a @ a.mT + torch.diag(torch.arange(1, shape[-1] + 1, dtype=dtype))
    return (a + a.mT) / 2


def regular(dtype, *shape):
    return rand(dtype, *shape, low=-1, high=1) + 2 * torch.eye(*shape[-2:], dtype=dtype).flip(0)


def signs(rows):
    """gox makes the largest element of each vector positive."""
    return rows.gather(-1, rows.abs().argmax(-1, keepdim=True)).sign() if rows.numel() else rows.new_ones(*rows.shape[:-1], 1)


def svd(a):
    u, s, vt = linalg.svd(a, full_matrices=False)
    return u * signs(vt).mT, s, vt * signs(vt)


def eigh(a):
    values, vectors = linalg.eigh(a)
    return values, vectors * signs(vectors.mT).mT


def least_squares(a, b):
    return linalg.pinv(a) @ b


for dtype in FLOATS:
    for shape in [(3, 3), (2, 2, 4, 4), (1, 1), (0, 0), (0, 2, 2)]:
        a, s = regular(dtype, *shape), symmetric(dtype, *shape)
        for name, reference, x in [
            ("Inverse", linalg.inv, a), ("Det", linalg.det, a), ("LogDet", linalg.slogdet, a),
            ("Cholesky", linalg.cholesky, s), ("Eigh", eigh, s), ("Eigvalsh", linalg.eigvalsh, s),
        ]:
            case(name, reference, x, slack=20)
    for shape in [(3, 3), (5, 3), (2, 4), (2, 4, 2), (1, 3), (3, 1), (0, 3), (3, 0)]:
        a = rand(dtype, *shape)
        case("QR", linalg.qr, a, slack=20)
        case("SVD", svd, a, slack=20)
        case("SingularValues", linalg.svdvals, a, slack=20)
    for a, b in [((3, 3), (3,)), ((3, 3), (3, 2)), ((2, 3, 3), (2, 3)), ((2, 3, 3), (3,)), ((2, 1, 2, 2), (3, 2, 1)), ((2, 2), (2, 0))]:
        case("Solve", linalg.solve, regular(dtype, *a), rand(dtype, *b), slack=20)
    for a, b in [((5, 2), (5,)), ((2, 4), (2, 3)), ((2, 4, 3), (4, 1))]:
        case("LeastSquares", least_squares, rand(dtype, *a), rand(dtype, *b), slack=20)

whole, singular = of(i64, [[4, 2], [2, 3]]), of(f64, [[1, 2], [2, 4]])
case("Solve", lambda a, b: linalg.solve(a.double(), b), whole, rand(f64, 2))
case("Solve", lambda a, b: linalg.solve(a.double(), b), regular(f32, 2, 2), rand(f64, 2))
case("Inverse", lambda a: linalg.inv(a.float()), whole)
case("Cholesky", lambda a: linalg.cholesky(a.float()), whole)
case("Det", linalg.det, singular, grad=False)
case("LogDet", linalg.slogdet, singular, grad=False)
case("LeastSquares", least_squares, singular, rand(f64, 2), grad=False)
case("Eigvalsh", linalg.eigvalsh, of(f64, [[0, 3], [3, -1]]))

for dtype in NUMBERS:
    case("Outer", torch.outer, rand(dtype, 2), rand(dtype, 3))
    case("Dot", lambda a, b: a @ b if a.is_floating_point() else a.long() @ b.long(), 10 * rand(dtype, 4), rand(dtype, 4))
    case("Trace", lambda a: a.diagonal(0, -2, -1).sum(-1), rand(dtype, 2, 2, 3))
    case("DiagEmbed", torch.diag_embed, rand(dtype, 2, 3))

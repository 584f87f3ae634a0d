import torch

from table import *

x, empty = rand(f64, 2, 3, 4), rand(f32, 2, 0, 3)


def take(x, axis, lo, hi, step=1):
    return x[(slice(None),) * (axis % x.dim()) + (slice(lo, hi, step),)]


for name, reference, calls in [
    ("Reshape", lambda x, *shape: x.reshape(shape), [(x, -1), (x, 4, -1), (x, 2, 3, 2, 2), (x, 1, 6, 1, 4), (empty, 0, 5), (x[0, 0, :1],)]),
    ("Flatten", torch.flatten, [(x, 0), (x, 1), (x, -1), (empty, 1), (x[0, 0, 0], 0)]),
    ("Squeeze", lambda x, *axes: x.squeeze(axes) if axes else x.squeeze(), [(x[:1, :, :1],), (x[:1, :, :1], -1), (x,)]),
    ("Unsqueeze", torch.unsqueeze, [(x, 0), (x, 3), (x, -2), (x[0, 0, 0], -1)]),
    ("T", lambda x: x.mT if x.dim() > 1 else x, [(x,), (x[0, 0],), (empty,)]),
    ("Transpose", torch.transpose, [(x, 0, -1), (x, 1, 1)]),
    ("Permute", lambda x, *axes: x.permute(axes), [(x, 1, 2, 0), (x, -1, 0, 1), (x[0, 0, 0],)]),
    ("Expand", lambda x, *shape: x.expand(shape), [(x[:, :1], 2, -1, 3, 4), (x[0, 0, 0], 3), (x[:1], 0, 3, 4)]),
    ("Slice", take, [(x, 1, 1, 3), (x, -1, -3, -1), (x, 2, -99, 99), (x, 0, 2, 2), (x, 1, 2, 1), (empty, 2, 1, 2)]),
    ("SliceStep", take, [(x, 2, 1, 4, 2), (x, 1, 0, 3, 2), (x, 1, 1, 3, 2**40)]),
    ("At", lambda x, *index: x[index], [(x, 1), (x, -1, 2), (x, 1, -3, 3), (x,), (empty, 1)]),
]:
    for args in calls:
        case(name, reference, *args)

for dtype in DTYPES:
    case("Reshape", lambda x, *shape: x.reshape(shape), rand(dtype, 2, 3), 3, 2)
    case("Zeros", lambda d, *shape: torch.zeros(shape, dtype=d), dtype, 2, 3)
    case("Ones", lambda d, *shape: torch.ones(shape, dtype=d), dtype)
    case("Full", lambda d, v, *shape: torch.full(shape, v, dtype=d), dtype, 2.75, 2, 1)
    case("Eye", lambda d, n: torch.eye(n, dtype=d), dtype, 3)
for dtype in NUMBERS:
    case("Arange", lambda d, n: torch.arange(n, dtype=d), dtype, 5)
    for n in (0, 1, 4):
        case("Linspace", lambda d, *args: torch.linspace(*args, dtype=d), dtype, 1.0, 8.0, n)
case("Eye", lambda d, n: torch.eye(n, dtype=d), f32, 0)
case("Arange", lambda d, n: torch.arange(n, dtype=d), f32, 0)

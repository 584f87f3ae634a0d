import torch
import torch.nn.functional as F

from table import *


def concat(axis, *parts):
    return torch.cat(parts, axis)


def pad(x, axis, before, after, value=0):
    return F.pad(x.movedim(axis, -1), (before, after), value=value).movedim(-1, axis)


def border(x, axis, before, after, mode):
    return F.pad(x.movedim(axis, -1), (before, after), mode).movedim(-1, axis)


def split(x, axis, *sizes):
    return x.split(sizes[0] if len(sizes) == 1 else sizes, axis)


for dtype in DTYPES:
    a, b = rand(dtype, 2, 3), rand(dtype, 2, 1)
    case("Concat", concat, -1, a, b, a)
    case("Stack", lambda axis, *parts: torch.stack(parts, axis), 1, a, rand(dtype, 2, 3))
    case("Pad", pad, a, 0, 1, 2)
    case("Flip", lambda x, *axes: x.flip(axes), a, 1)
case("Concat", concat, 0, rand(i64, 2), rand(f32, 1), rand(boolean, 2))
case("Concat", concat, 0, rand(f64, 2), rand(f32, 1))
case("Concat", concat, 1, rand(f64, 2, 0), rand(f64, 2, 2), rand(f64, 2, 0))
case("Concat", concat, 0, rand(f64, 2, 0), rand(f64, 1, 0))
case("Concat", concat, 0, special(f32))

x, empty = rand(f64, 2, 3, 4), rand(f32, 2, 0, 3)
for axis in (0, -1):
    case("Stack", lambda axis, *parts: torch.stack(parts, axis), axis, x[0, 0, 0], x[1, 1, 1])
for name, reference, calls in [
    ("Split", split, [(x, 2, 3), (x, -1, 1, 0, 3), (x, 0, 9), (empty, 1, 2)]),
    ("Chunk", lambda x, axis, n: x.tensor_split(n, axis), [(x, 2, 3), (x, -1, 2), (x, 0, 3)]),
    ("Unstack", torch.unbind, [(x, 1), (x[0, 0], -1)]),
    ("Pad", pad, [(x, 1, 0, 2), (x, -1, 0, 0), (empty, 1, 1, 1)]),
    ("PadWith", pad, [(x, 0, 1, 0, 2.5), (rand(i32, 2), 0, 1, 1, -7)]),
    ("PadBorder", border, [(x, 1, 2, 1, "reflect"), (x, -1, 0, 3, "reflect"), (x, 0, 3, 1, "replicate"), (x, 1, 3, 1, "circular"), (x, 1, 0, 2, "circular")]),
    ("Flip", lambda x, *axes: x.flip(axes or tuple(range(x.dim()))), [(x,), (x, 0), (x, 1, 2), (x, -1, 0), (empty, 1), (x[0, 0, 0],)]),
    ("Roll", lambda x, axis, shift: x.roll(shift, axis), [(x, 2, 1), (x, 1, -4), (x, 1, 6), (empty, 1, 1)]),
    ("Tile", lambda x, *counts: x.tile(counts), [(x[0], 2), (x[0], 2, 1, 2), (x[0], 0, 1), (x[0, 0, 0], 3)]),
    ("RepeatEach", lambda x, axis, n: x.repeat_interleave(n, axis), [(x[0], 0, 2), (x[0], -1, 3), (x[0], 1, 0)]),
    ("MoveAxis", torch.movedim, [(x, 0, -1), (x, 2, 0), (x, 1, 1)]),
    ("Diagonal", lambda x, k: x.diagonal(k, -2, -1), [(x, 0), (x, 2), (x, -1), (x, 9), (x, -3), (empty, 0)]),
]:
    for args in calls:
        case(name, reference, *args)

import torch

from table import *

for equation, *shapes in [
    ("ij,jk->ik", (2, 3), (3, 4)), ("ij,jk", (2, 3), (3, 4)), ("ba", (2, 3)), ("aB,Bc,Ac", (2, 3), (3, 2), (3, 2)),
    ("ii", (3, 3)), ("ii->i", (3, 3)), ("iji->j", (2, 3, 2)), ("iii->i", (2, 2, 2)), ("ijij,j->i", (2, 3, 2, 3), (3,)),
    ("i,i", (3,), (3,)), ("i,j", (2,), (3,)), ("bi,bi->b", (2, 3), (2, 3)), ("ij,ij->ji", (2, 3), (2, 3)), ("ij->", (2, 3)),
    (",i->i", (), (3,)), ("->", ()), (" b h q d , b h k d -> b q h k ", (2, 2, 3, 2), (2, 2, 2, 2)),
    ("bn,anm,bm->ba", (2, 3), (2, 3, 4), (2, 4)), ("ab,cd,bc,de->ea", (2, 3), (2, 3), (3, 2), (3, 1)), ("i,i,i->", (3,), (3,), (3,)),
    ("...ij,...jk", (2, 1, 2, 3), (3, 3, 2)), ("i...j,j->...i", (2, 3, 2, 2), (2,)), ("...ii->...i", (2, 3, 3)), ("...i->i", (2, 2, 3)),
    ("...,...", (2, 3), (3,)), ("ij->...ji", (2, 3)), ("ij,jk->ik", (2, 1), (3, 2)), ("ij,ij->ij", (1, 3), (2, 1)),
    ("ij,jk->ik", (2, 0), (0, 3)), ("ij,jk->ik", (0, 2), (2, 3)), ("ij,kl->ik", (2, 3), (2, 2)),
]:
    case("Einsum", torch.einsum, equation, *[rand(f64, *shape) for shape in shapes])
for dtype in DTYPES:
    wide = dtype if dtype in FLOATS else i64
    case("Einsum", lambda e, *xs, wide=wide: torch.einsum(e, *[x.to(wide) for x in xs]), "ij,kj", rand(dtype, 2, 3), rand(dtype, 4, 3))
    case("Einsum", torch.einsum, "i,j", rand(dtype, 2), rand(dtype, 3))
case("Einsum", lambda e, a, b: torch.einsum(e, a.double(), b), "i,i", rand(i32, 3), rand(f64, 3))

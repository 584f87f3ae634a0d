"""Losses and optimisers, called as nn_test.go has them."""
import torch
import torch.nn.functional as F

from table import *

REDUCTIONS = ("mean", "sum", "none")
WEIGHTS = [0.5, 2.0, 1.25]


def weights(x, values):
    return of(x.dtype, values) if values else None


def cross_entropy(x, y, reduction, values, ignore, smoothing):
    y = y if y.is_floating_point() else y.long()
    return F.cross_entropy(x, y, weights(x, values), ignore_index=ignore, reduction=reduction, label_smoothing=smoothing)


def nll(x, y, reduction, values, ignore):
    return F.nll_loss(x, y, weights(x, values), ignore_index=ignore, reduction=reduction)


for dtype in FLOATS:
    for reduction in REDUCTIONS:
        for shape, labels in [((5, 3), of(i64, [0, 1, 2, 1, 0])), ((2, 3, 2, 2), indexes(3, 2, 2, 2))]:
            for values, ignore, smoothing in [([], -100, 0.0), (WEIGHTS, 1, 0.25), ([], 1, 0.25)]:
                case("CrossEntropy", cross_entropy, rand(dtype, *shape), labels, reduction, values, ignore, smoothing)
                case("NLL", nll, rand(dtype, *shape), labels, reduction, values, ignore)
            case("CrossEntropy", cross_entropy, rand(dtype, *shape), rand(dtype, *shape).softmax(1), reduction, WEIGHTS, -100, 0.25)
    for x, labels in [
        (rand(dtype, 3), indexes(3)), (rand(dtype, 2, 3), of(u8, [2, 0])), (rand(dtype, 2, 3), of(i64, [-100, -100])), (rand(dtype, 0, 3), indexes(3, 0)),
        (of(dtype, [[1000, 0, -1000], [-inf, 1, 2]]), of(i64, [1, 2])),
    ]:
        case("CrossEntropy", cross_entropy, x, labels, "mean", [], -100, 0.0, smooth=False)
    case("CrossEntropy", cross_entropy, of(dtype, [[nan, 0, 1], [inf, 1, 2], [-inf, 0, 0]]), of(i64, [1, 2, 0]), "none", [], -100, 0.0, grad=False)

    for reduction in REDUCTIONS:
        def pair():
            return rand(dtype, 2, 3), rand(dtype, 2, 3), reduction

        def chances():
            return rand(dtype, 2, 3, low=0.1, high=0.9)

        case("MSE", lambda x, y, r: F.mse_loss(x, y, reduction=r), *pair())
        case("L1", lambda x, y, r: F.l1_loss(x, y, reduction=r), *pair())
        case("Huber", lambda x, y, r, d: F.huber_loss(x, y, r, d), *pair(), 1.5)
        for beta in (1.5, 0.0):
            case("SmoothL1", lambda x, y, r, b: F.smooth_l1_loss(x, y, reduction=r, beta=b), *pair(), beta)
        case("KLDivergence", lambda x, y, r: F.kl_div(x, y, reduction=r.replace("mean", "batchmean")), rand(dtype, 2, 3), chances(), reduction)
        for values in ([], WEIGHTS):
            case("BinaryCrossEntropy", lambda x, y, r, w: F.binary_cross_entropy(x, y, weights(x, w), reduction=r), chances(), chances(), reduction, values)
            case("WithLogits", lambda x, y, r, w: F.binary_cross_entropy_with_logits(x, y, weights(x, w), reduction=r, pos_weight=weights(x, w[::-1])),
                 rand(dtype, 2, 3), chances(), reduction, values)
    case("KLDivergence", lambda x, y, r: F.kl_div(x, y, reduction=r), rand(dtype, 3), of(dtype, [0, 1, 0]), "none", grad=False)
    case("BinaryCrossEntropy", lambda x, y, r, w: F.binary_cross_entropy(x, y, reduction=r), of(dtype, [0, 0, 1, 1]), of(dtype, [0, 1, 0, 1]), "none", [], grad=False)
    case("WithLogits", lambda x, y, r, w: F.binary_cross_entropy_with_logits(x, y, reduction=r), of(dtype, [-1000, -1000, 1000, 0]), of(dtype, [0, 1, 0, 1]), "none", [], smooth=False)


OPTIMISERS = {
    "SGD": lambda p: torch.optim.SGD(p, 0.1),
    "Momentum": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, dampening=0.25, weight_decay=0.1),
    "Nesterov": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, nesterov=True),
    "Adam": lambda p: torch.optim.Adam(p, 0.1),
    "Tuned": lambda p: torch.optim.Adam(p, 0.1, betas=(0.5, 0.75), eps=0.01, weight_decay=0.1),
    "AdamW": lambda p: torch.optim.AdamW(p, 0.1),
}


def optimize(param, grads, name):
    optimiser = OPTIMISERS[name]([param])
    for param.grad in grads:
        optimiser.step()
    return param


def clipped(grads, limit):
    for g in grads:
        g.grad = g.clone()
    norm = torch.nn.utils.clip_grad_norm_(grads, limit)
    return [g.grad for g in grads] + [norm]


def updates(param, grad):
    mean, variance = param[0].clone(), param[1].clone()
    F.batch_norm(grad, mean, variance, training=True)
    return optimize(param.clone(), [grad], "SGD"), optimize(param.clone(), [grad], "Adam"), mean, variance


for dtype in FLOATS:
    for name in OPTIMISERS:
        case("Optimize", optimize, rand(dtype, 3, 7), [rand(dtype, 3, 7) for _ in range(4)], name, grad=False, mutates=True)
    for limit in (1.0, 100.0):
        case("ClipNorm", clipped, [rand(dtype, 2, 3), rand(dtype, 4)], limit, grad=False)
    case("Updates", updates, rand(dtype, 2, 5), rand(dtype, 2, 5), grad=False)


def rates(name):
    schedulers = torch.optim.lr_scheduler
    optimiser = torch.optim.SGD([torch.zeros(1)], 0.5, momentum=0.9)
    scheduler = {
        "StepDecay": lambda: schedulers.StepLR(optimiser, 3, 0.1),
        "Milestones": lambda: schedulers.MultiStepLR(optimiser, [9, 2], 0.1),
        "Linear": lambda: schedulers.LinearLR(optimiser, 1, 0.2, 10),
        "Cosine": lambda: schedulers.CosineAnnealingLR(optimiser, 14, 0.1),
        "OneCycle": lambda: schedulers.OneCycleLR(optimiser, 0.5, 15),
        "Warmup": lambda: schedulers.SequentialLR(optimiser, [schedulers.LinearLR(optimiser, 0.25, 1, 3), schedulers.StepLR(optimiser, 3, 0.1)], [4]),
        "OnPlateau": lambda: schedulers.ReduceLROnPlateau(optimiser, factor=0.5, patience=1),
    }[name]()
    values = []
    for step in range(15):
        values.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        scheduler.step(*[10.0 - step // 4] * (name == "OnPlateau"))
    return of(f64, values)


for name in ("StepDecay", "Milestones", "Linear", "Cosine", "OneCycle", "Warmup", "OnPlateau"):
    case("Schedule", rates, name)

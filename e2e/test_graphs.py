"""MXNet's operators, and their gradients, against the same sums written in PyTorch."""
import json
import pathlib
import subprocess
import tempfile
import unittest

import numpy as np
import torch
import torch.nn.functional as F

from support import gox

# Each file has the variables x0, x1..., and a gradient "seed" unless the operator is a loss.
SCRIPT = """
paths, _ := filepath.Glob(filepath.Join(os.Args[1], "*.json"))
for _, path := range paths {
    s, err := symbol.Load(path)
    if err != nil { panic(err) }
    all, err := tensorio.LoadAll(path + ".npz")
    if err != nil { panic(err) }
    var options []symbol.Option
    if all["training"] != nil { options = append(options, symbol.WithGrad()) }
    ex := s.Bind(storage.CPU(0), nil, append(options, symbol.Args(all))...)
    outputs := ex.Forward()
    results := ex.Args()
    results["y"] = outputs[0]
    if options != nil {
        ex.Backward(all["seed"])
        for _, name := range s.Arguments() {
            tensor.Try(func() { results["d" + name] = ex.Grad(name) })
        }
    }
    if err := tensorio.SaveAll(path + ".out.npz", results); err != nil { panic(err) }
}
"""

IMAGE = (2, 4, 7, 6)


def windows(x, kernel, stride, pad, full, fill):
    """Every window as the last two axes, with NaN beyond the padding."""
    x = F.pad(x, (pad,) * 4, value=fill)
    extra = [-(n - kernel) % stride if full else 0 for n in x.shape[2:]]
    return F.pad(x, (0, extra[1], 0, extra[0]), value=float("nan")).unfold(2, kernel, stride).unfold(3, kernel, stride)


def pooling_cases():
    for kernel, stride, pad in [(3, 2, 1), (2, 2, 1), (3, 2, 2), (2, 1, 0), (3, 3, 0)]:
        for convention in ["valid", "full"]:
            attrs = dict(kernel=(kernel,) * 2, stride=(stride,) * 2, pad=(pad,) * 2, pooling_convention=convention)

            def of(x, fill, w=(kernel, stride, pad, convention == "full")):
                return windows(x, *w, fill)

            lowest = torch.finfo(torch.float64).min
            yield "Pooling", attrs, [IMAGE], lambda x, of=of: of(x, lowest).nan_to_num(lowest).amax((4, 5))
            yield "Pooling", dict(attrs, pool_type="avg"), [IMAGE], lambda x, of=of: of(x, 0).nanmean((4, 5))
            yield "Pooling", dict(attrs, pool_type="sum"), [IMAGE], lambda x, of=of: of(x, 0).nansum((4, 5))
    yield "Pooling", dict(kernel=(3, 3), pad=(1, 1), pool_type="avg", count_include_pad=False), [IMAGE], \
        lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
    yield "Pooling", dict(kernel=(2, 2), pool_type="lp", p_value=2), [IMAGE], lambda x: F.lp_pool2d(x, 2, 2, 1)
    yield "Pooling", dict(kernel=(3,), stride=(2,)), [(2, 3, 9)], lambda x: F.max_pool1d(x, 3, 2)
    yield "Pooling", dict(kernel=(9, 9), global_pool=True), [IMAGE], lambda x: x.amax((2, 3), True)
    yield "Pooling", dict(global_pool=True, pool_type="sum"), [IMAGE], lambda x: x.sum((2, 3), True)
    yield "Pooling", dict(global_pool=True, pool_type="avg"), [(2, 3, 5)], lambda x: x.mean(2, True)


def unit(x, axes):
    return x / (x.square().sum(axes, True) + 1e-10).sqrt()


CASES = [
    *pooling_cases(),
    ("Convolution", dict(kernel=(3, 2), num_filter=6, num_group=2, stride=(2, 1), pad=(1, 2), dilate=(1, 2)), [IMAGE, (6, 2, 3, 2), (6,)],
     lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2)),
    ("Convolution", dict(kernel=3, num_filter=2, no_bias=True, stride="[2]", pad="(1L,)"), [(2, 3, 9), (2, 3, 3)], lambda x, w: F.conv1d(x, w, None, 2, 1)),
    ("FullyConnected", dict(num_hidden=3), [IMAGE, (3, 168), (3,)], lambda x, w, b: F.linear(x.flatten(1), w, b)),
    ("FullyConnected", dict(num_hidden=3, flatten="false", no_bias=1), [IMAGE, (3, 6)], F.linear),
    ("LayerNorm", dict(axis=1), [(2, 4, 3), (4,), (4,)], lambda x, w, b: F.layer_norm(x.mT, (4,), w, b).mT),
    *[("Activation", dict(act_type=name), [IMAGE], f)
      for name, f in dict(relu=F.relu, sigmoid=F.sigmoid, tanh=F.tanh, softrelu=F.softplus, softsign=F.softsign).items()],
    ("LeakyReLU", {}, [IMAGE], lambda x: F.leaky_relu(x, 0.25)),
    ("LeakyReLU", dict(act_type="elu"), [IMAGE], lambda x: F.elu(x, 0.25)),
    ("LeakyReLU", dict(act_type="selu"), [IMAGE], F.selu),
    ("LeakyReLU", dict(act_type="gelu"), [IMAGE], F.gelu),
    ("LeakyReLU", dict(act_type="prelu"), [IMAGE, (4,)], F.prelu),
    ("LeakyReLU", dict(act_type="prelu"), [IMAGE, (1,)], F.prelu),
    ("Concat", dict(num_args=2), [(2, 3), (2, 1)], lambda *x: torch.cat(x, 1)),
    ("SliceChannel", dict(num_outputs=2), [IMAGE], lambda x: x[:, :2]),
    ("split", dict(num_outputs=6, axis=-1, squeeze_axis=True), [IMAGE], lambda x: x[..., 0]),
    *[("Reshape", dict(shape=codes, reverse=reverse), [IMAGE], lambda x, shape=shape: x.reshape(shape)) for codes, reverse, shape in [
        ((0, -1), False, (2, 168)), ((-3, -2), False, (8, 7, 6)), ((0, -4, -1, 2, -2), False, (2, 2, 2, 7, 6)),
        ((-1, 0), False, (84, 4)), ((-1, 0), True, (56, 6))]],
    ("SoftmaxActivation", {}, [IMAGE], lambda x: x.flatten(1).softmax(1).reshape(IMAGE)),
    ("SoftmaxActivation", dict(mode="channel"), [IMAGE], lambda x: x.softmax(1)),
    ("softmax", dict(temperature=2), [IMAGE], lambda x: (x / 2).softmax(-1)),
    ("L2Normalization", {}, [IMAGE], lambda x: unit(x, (1, 2, 3))),
    ("L2Normalization", dict(mode="channel"), [IMAGE], lambda x: unit(x, 1)),
    ("L2Normalization", dict(mode="spatial"), [IMAGE], lambda x: unit(x, (2, 3))),
    ("LRN", dict(nsize=3, alpha=0.5), [IMAGE], lambda x: F.local_response_norm(x, 3, 0.5, 0.75, 2)),
    ("_Plus", {}, [IMAGE] * 2, torch.add),
    ("ElementWiseSum", dict(num_args=3), [IMAGE] * 3, lambda *x: sum(x)),
    ("broadcast_mul", {}, [IMAGE, (2, 4, 1, 1)], torch.mul),
    ("_MinusScalar", dict(scalar=127.5), [IMAGE], lambda x: x - 127.5),
    ("_rdiv_scalar", dict(scalar=2), [IMAGE], lambda x: 2 / x),
    ("_maximum_scalar", dict(scalar=0.5), [IMAGE], lambda x: x.clamp(min=0.5)),
    ("_minimum_scalar", dict(scalar=0.5), [IMAGE], lambda x: x.clamp(max=0.5)),
    ("clip", dict(a_min=0, a_max=1), [IMAGE], lambda x: x.clamp(0, 1)),
    ("identity", {}, [IMAGE], torch.clone),
    ("mean", dict(axis=1, exclude=True), [IMAGE], lambda x: x.mean((0, 2, 3))),
    ("sum", {}, [IMAGE], lambda x: x.sum().reshape(1)),
    ("transpose", {}, [(2, 3, 4)], lambda x: x.permute(2, 1, 0)),
    ("slice", dict(begin=(None, 1), end=(1, None), step=(None, 2)), [IMAGE], lambda x: x[:1, 1::2]),
    ("expand_dims", dict(axis=-1), [(2, 3)], lambda x: x[..., None]),
    ("squeeze", {}, [(2, 1, 3)], torch.squeeze),
    ("batch_dot", dict(transpose_b=True), [(2, 3, 4), (2, 5, 4)], lambda a, b: a @ b.mT),
]


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


class Operators(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.wanted = []

    def add(self, op, attrs, inputs, want, training=True, seed=None):
        nodes = [dict(op="null", name=f"x{i}", inputs=[]) for i in range(len(inputs))]
        nodes.append(dict(op=op, name="node", attrs={k: str(v) for k, v in attrs.items()}, inputs=[[i, 0, 0] for i in range(len(inputs))]))
        path = self.folder / f"{len(self.wanted)}.json"
        path.write_text(json.dumps(dict(nodes=nodes, heads=[[len(inputs), 0, 0]], attrs=dict(mxnet_version=["int", 10901]))))
        arrays = {f"x{i}": x.detach() for i, x in enumerate(inputs)}
        arrays.update({"training": np.ones(1)} if training else {}, **({} if seed is None else {"seed": seed}))
        np.savez(f"{path}.npz", **arrays)
        self.wanted.append((f"{op} {attrs}", path, want))

    def check(self):
        (self.folder / "run.gox").write_text(SCRIPT)
        run = subprocess.run([gox(), "--mem=off", self.folder / "run.gox", self.folder], capture_output=True, text=True, timeout=120)
        self.assertEqual(run.returncode, 0, run.stderr)
        for name, path, want in self.wanted:
            with self.subTest(name), np.load(f"{path}.out.npz") as got:
                for key, values in want.items():
                    np.testing.assert_allclose(got[key], values.detach().numpy(), 1e-9, 1e-11, err_msg=key, strict=True)

    def test_results_and_gradients(self):
        for op, attrs, shapes, f in CASES:
            inputs = [randn(*shape).requires_grad_() for shape in shapes]
            y = f(*inputs)
            seed = randn(*y.shape)
            grads = torch.autograd.grad(y, inputs, seed)
            self.add(op, attrs, inputs, {"y": y, **{f"dx{i}": g for i, g in enumerate(grads)}}, seed=seed)
        self.check()

    def test_modes(self):
        x, gamma, beta, mean, var, seed = randn(*IMAGE).requires_grad_(), randn(4), randn(4), randn(4), randn(4).exp(), randn(*IMAGE)
        inputs = [x, gamma, beta, mean, var]
        self.add("BatchNorm", {}, inputs, dict(y=F.batch_norm(x, mean, var, torch.ones_like(gamma), beta, eps=1e-3)), training=False)
        frozen = F.batch_norm(x, mean, var, gamma, beta, eps=1e-3)
        self.add("BatchNorm", dict(fix_gamma=False, use_global_stats=True), inputs, dict(y=frozen, x3=mean, x4=var), seed=seed)
        self.add("BatchNorm", dict(fix_gamma=False, axis=-1), [x.movedim(1, -1), *inputs[1:]], dict(y=frozen.movedim(1, -1)), training=False)
        y = F.batch_norm(x, None, None, torch.ones_like(gamma), beta, True, eps=1e-3)
        self.add("BatchNorm", {}, inputs, seed=seed, want=dict(
            y=y, dx0=torch.autograd.grad(y, x, seed)[0], dx1=torch.zeros_like(gamma), dx2=seed.sum((0, 2, 3)),
            x3=0.9 * mean + 0.1 * x.mean((0, 2, 3)), x4=0.9 * var + 0.1 * x.var((0, 2, 3), correction=0)))
        self.add("Dropout", {}, [x], dict(y=x), training=False)
        self.add("LeakyReLU", dict(act_type="rrelu"), [x], dict(y=F.rrelu(x, 0.125, 0.334)), training=False)
        self.check()

    def test_losses(self):
        def add(op, attrs, x, label, y, loss):
            self.add(op, attrs, [x, label.double()], dict(y=y, dx0=torch.autograd.grad(loss, x)[0]))

        x, label, soft = randn(5, 4).requires_grad_(), torch.tensor([0, 3, 1, 1, 2]), randn(5, 4).softmax(1)
        p = x.softmax(1)
        add("Softmax", dict(grad_scale=2), x, label, p, 2 * F.cross_entropy(x, label, reduction="sum"))
        add("SoftmaxOutput", dict(normalization="batch"), x, label, p, F.cross_entropy(x, label))
        add("SoftmaxOutput", dict(normalization="valid", use_ignore=True, ignore_label=1), x, label, p, F.cross_entropy(x, label, ignore_index=1))
        add("SoftmaxOutput", dict(smooth_alpha=0.3), x, label, p, F.cross_entropy(x, label, reduction="sum", label_smoothing=0.4))
        add("SoftmaxOutput", {}, x, soft, p, F.cross_entropy(x, soft, reduction="sum"))
        add("LinearRegressionOutput", {}, x, soft, x, (x - soft).square().sum() / 8)
        add("MAERegressionOutput", {}, x, soft, x, (x - soft).abs().sum() / 4)
        add("LogisticRegressionOutput", {}, x, soft, x.sigmoid(), F.binary_cross_entropy_with_logits(x, soft, reduction="sum") / 4)
        x, label = randn(2, 4, 3).requires_grad_(), torch.tensor([[0, 3, 1], [2, 2, 0]])
        add("SoftmaxOutput", dict(multi_output=True), x, label, x.softmax(1), F.cross_entropy(x, label, reduction="sum") / 3)
        x = randn(2, 3, 4).requires_grad_()
        add("SoftmaxOutput", dict(preserve_shape=True), x, label, x.softmax(2), F.cross_entropy(x.mT, label, reduction="sum"))
        self.check()


if __name__ == "__main__":
    unittest.main()

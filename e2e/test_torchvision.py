"""The zoo against torchvision: names, shapes, initialisation, logits and gradients."""
import collections
import json
import math
import os
import subprocess
import tempfile
import unittest

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torchvision import models

from support import gox

ZOO = {f"ResNet{n}": f"resnet{n}" for n in (18, 34, 50, 101, 152)}
ZOO |= {f"VGG{n}{bn.upper()}": f"vgg{n}{bn and '_bn'}" for n in (11, 13, 16, 19) for bn in ("", "bn")}

PRELUDE = """
func must(err error) {
    if err != nil {
        panic(err)
    }
}
"""


# The inputs of a ResNet-18's ReLUs, in order, as the model computes them.
RELU_INPUTS = """
func reluInputs(net nn.Module, x *tensor.Tensor) (inputs []*tensor.Tensor) {
    weights := map[string]*tensor.Tensor{}
    for _, p := range nn.NamedParams(net) {
        weights[p.Name] = p.Tensor
    }
    layer := func(x *tensor.Tensor, conv, norm string, stride int) *tensor.Tensor {
        w := weights[conv+".weight"]
        y := nn.Convolve(x, w, nil, nn.Stride(stride), nn.Padding(w.Dim(2)/2))
        return nn.NormalizeBatch(y, nil, nil, weights[norm+".weight"], weights[norm+".bias"], true)
    }
    relu := func(x *tensor.Tensor) *tensor.Tensor {
        inputs = append(inputs, x)
        return x.ReLU()
    }
    x = nn.MaxPool(relu(layer(x, "conv1", "bn1", 2)), 3, nn.Stride(2), nn.Padding(1))
    for i := range 8 {
        block, stride, shortcut := fmt.Sprintf("layer%d.%d.", i/2+1, i%2), 1, x
        if weights[block+"downsample.0.weight"] != nil {
            stride, shortcut = 2, layer(x, block+"downsample.0", block+"downsample.1", 2)
        }
        x = relu(layer(relu(layer(x, block+"conv1", block+"bn1", stride)), block+"conv2", block+"bn2", 1).Add(shortcut))
    }
    return inputs
}
"""


def randomized(name):
    """Returns a model whose biases and batch norms are not at their neutral defaults."""
    torch.manual_seed(0)
    net = models.get_model(name)
    with torch.no_grad():
        for layer in net.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1)
                layer.running_mean.normal_(0, 0.1)
                layer.running_var.uniform_(0.8, 1.5)
            if getattr(layer, "bias", None) is not None:
                layer.bias.normal_(0, 0.05)
    return net


def relative_error(got, want):
    """Relative to the largest value, since the small ones come from cancellation. NaN counts as infinite."""
    return ((got - want).abs().max() / want.abs().max()).nan_to_num(math.inf).item()


def follow_choices(net, relu_inputs):
    """Has a ResNet's ReLUs and max pooling pass the elements that they did for other inputs.

    Returns a list that a forward pass fills with how far its ReLUs' own inputs are from those.
    """
    remaining, errors = collections.deque(relu_inputs), []

    def relu(_, inputs, __):
        other = remaining.popleft()
        errors.append((relative_error(other, inputs[0].detach()), f"the input of ReLU {len(errors)}"))
        return inputs[0] * (other > 0)

    for layer in net.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.inplace = False
            layer.register_forward_hook(relu)
    _, winners = F.max_pool2d(relu_inputs[0].relu(), 3, 2, 1, return_indices=True)
    net.maxpool.register_forward_hook(lambda _, inputs, y: inputs[0].flatten(2).gather(2, winners.flatten(2)).view_as(y))
    return errors


class Torchvision(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def path(self, name):
        return os.path.join(self.folder, name + ".safetensors")

    def run_script(self, code, **environment):
        with open(os.path.join(self.folder, "script.gox"), "w") as script:
            script.write(PRELUDE + code)
        done = subprocess.run([gox(), "script.gox"], cwd=self.folder, capture_output=True, text=True, timeout=600, env=os.environ | environment)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_names_and_shapes(self):
        # The tests below move every tensor of these two, which take the longest to draw.
        zoo = {ours: theirs for ours, theirs in ZOO.items() if ours not in ("VGG11BN", "VGG16")}
        lines = self.run_script("""
func describe(net nn.Module) {
    var lists [2][][]any
    for i, list := range [][]nn.Named{nn.NamedParams(net), nn.NamedBuffers(net)} {
        lists[i] = [][]any{}
        for _, p := range list {
            lists[i] = append(lists[i], []any{p.Name, p.Tensor.Shape(), p.Tensor.DType().String()})
        }
    }
    must(json.NewEncoder(os.Stdout).Encode(lists))
}
""" + "".join(f"// %%\ndescribe(zoo.{name}(7))\n" for name in zoo)).splitlines()
        for name, line in zip(zoo.values(), lines, strict=True):
            with self.subTest(name), torch.device("meta"):
                net = models.get_model(name, num_classes=7)
                want = [[[key, list(t.shape), str(t.dtype).removeprefix("torch.")] for key, t in named] for named in (net.named_parameters(), net.named_buffers())]
                self.assertEqual(json.loads(line), want)

    def test_pytorch_loads_a_fresh_model_and_would_have_drawn_it_alike(self):
        for ours in ("ResNet18", "VGG11BN"):
            self.run_script(f'tensor.Seed(0)\nmust(nn.Save(zoo.{ours}(1000), "fresh.safetensors"))')
            torch.manual_seed(0)
            net, saved = models.get_model(ZOO[ours]), load_file(self.path("fresh"))
            for name, want in net.state_dict().items():
                got, want = saved[name].flatten()[:100_000].double(), want.flatten()[:100_000].double()
                for power in (1, 2, 4):  # the fourth tells a uniform draw from a normal one
                    error = (2 * (want**power).var(correction=0) / len(want)).sqrt()
                    self.assertLessEqual(abs((got**power).mean() - (want**power).mean()), 5 * error, name)
            net.load_state_dict(saved, strict=True)

    def test_logits(self):
        for ours in ("ResNet101", "VGG16"):
            with self.subTest(ours), torch.no_grad():
                net, x = randomized(ZOO[ours]).eval(), torch.randn(2, 3, 224, 224)
                save_file(net.state_dict(), self.path("weights"))
                save_file({"x": x}, self.path("x"))
                self.run_script(f"""
net := zoo.{ours}(1000)
must(nn.Load(net, "weights.safetensors"))
x, err := tensorio.Load("x.safetensors")
must(err)
must(tensorio.SaveAll("y.safetensors", map[string]*tensor.Tensor{{"eager": net.Forward(x), "hybridized": symbol.Hybridize(net).Forward(x)}}))
""")
                got, want = load_file(self.path("y")), net(x)
                for how in ("eager", "hybridized"):
                    self.assertEqual(got[how].shape, want.shape)
                    self.assertLess(relative_error(got[how], want), 1e-4, how)
                self.assertGreater((want[0] - want[1]).abs().max(), 1e-3 * want.abs().max(), "the logits hardly depend on the image")

    def step_error(self, dtype, shape, wrap="net", **environment):
        """Takes one step, and returns the worst error and where it is.

        It compares the loss, the gradients, and the weights and statistics after the step, with PyTorch's in float64.
        A gradient jumps where a ReLU's input crosses zero or a pooling's winner changes, and float32 rounding carries
        a few of the million across. So for float32, PyTorch is held to the same choices, and the inputs that decide
        them are compared too.
        """
        net = randomized("resnet18")
        save_file(net.state_dict(), self.path("before"))
        x, labels = torch.randn(shape).to(dtype), torch.randint(1000, shape[:1])
        save_file({"x": x, "labels": labels}, self.path("data"))
        self.run_script(RELU_INPUTS + f"""
data, err := tensorio.LoadAll("data.safetensors")
must(err)
net := zoo.ResNet18(1000)
params := nn.Params(net)
nn.As(net, data["x"].DType())
nn.SetTraining(net, true)
must(nn.Load(net, "before.safetensors"))
results := map[string]*tensor.Tensor{{}}
if data["x"].DType() == tensor.Float32 {{
    for i, input := range reluInputs(net, data["x"]) {{
        results[fmt.Sprint("relu", i)] = input
    }}
}}
loss, grads := tensor.Grad(params, func() *tensor.Tensor {{ return nn.CrossEntropy({wrap}.Forward(data["x"]), data["labels"]) }})
optim.NewSGD(params, 0.1, optim.Momentum(0.9), optim.WeightDecay(1e-4)).Step(grads)
results["loss"] = loss
for i, p := range append(nn.NamedParams(net), nn.NamedBuffers(net)...) {{
    results[p.Name] = p.Tensor
    if i < len(grads) {{
        results[p.Name+".grad"] = grads[i]
    }}
}}
must(tensorio.SaveAll("after.safetensors", results))
""", **environment)
        got = load_file(self.path("after"))
        errors = follow_choices(net, [got.pop(f"relu{i}") for i in range(17)]) if dtype == torch.float32 else []
        loss = F.cross_entropy(net.double().train()(x.double()), labels)
        loss.backward()
        torch.optim.SGD(net.parameters(), 0.1, momentum=0.9, weight_decay=1e-4).step()
        want = {"loss": loss.detach()} | net.state_dict() | {name + ".grad": p.grad for name, p in net.named_parameters()}
        self.assertEqual({name: t.shape for name, t in got.items()}, {name: t.shape for name, t in want.items()})
        self.assertEqual(got["conv1.weight.grad"].dtype, dtype)
        return max(errors + [(relative_error(got[name], want[name]), name) for name in want])

    def test_training_step_in_float64(self):
        error, name = self.step_error(torch.float64, (5, 3, 64, 64))
        self.assertLess(error, 1e-10, name)

    def test_training_step_on_three_devices(self):
        error, name = self.step_error(torch.float64, (5, 3, 64, 64), "nn.DataParallel(net, storage.CPU(0), storage.CPU(1), storage.CPU(2))")
        self.assertLess(error, 1e-10, name)

    def test_training_step_in_float32(self):
        error, name = self.step_error(torch.float32, (2, 3, 224, 224))
        self.assertLess(error, 5e-5, name)

    def test_training_step_in_float32_without_avx512(self):
        error, name = self.step_error(torch.float32, (3, 3, 75, 99), GOX_ISA="avx2")
        self.assertLess(error, 5e-5, name)


if __name__ == "__main__":
    unittest.main()

"""The zoo against torchvision: names, shapes, initialisation, logits and gradients."""
import copy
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


class Torchvision(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def path(self, name):
        return os.path.join(self.folder, name + ".safetensors")

    def run_script(self, code):
        with open(os.path.join(self.folder, "script.gox"), "w") as script:
            script.write(PRELUDE + code)
        done = subprocess.run([gox(), "script.gox"], cwd=self.folder, capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_names_and_shapes(self):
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
""" + "".join(f"// %%\ndescribe(zoo.{name}(7))\n" for name in ZOO)).splitlines()
        for name, line in zip(ZOO.values(), lines, strict=True):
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
must(tensorio.SaveAll("y.safetensors", map[string]*tensor.Tensor{{"y": net.Forward(x)}}))
""")
                got, want = load_file(self.path("y"))["y"], net(x)
                self.assertEqual(got.shape, want.shape)
                self.assertLess(relative_error(got, want), 1e-4)
                self.assertGreater((want[0] - want[1]).abs().max(), 1e-3 * want.abs().max(), "the logits hardly depend on the image")

    def step_errors(self, dtype, batches, wrap="net"):
        """Takes one step from the same weights on each batch. Returns the worst error of each, and where it is.

        It compares the loss, the gradients, and the weights and statistics after the step, with PyTorch's in float64.
        """
        net = randomized("resnet18")
        save_file(net.state_dict(), self.path("before"))
        data = {"x": torch.randn(batches, 5, 3, 64, 64).to(dtype), "labels": torch.randint(1000, (batches, 5))}
        save_file(data, self.path("data"))
        self.run_script(f"""
data, err := tensorio.LoadAll("data.safetensors")
must(err)
net := zoo.ResNet18(1000)
params := nn.Params(net)
nn.As(net, data["x"].DType())
nn.SetTraining(net, true)
for k := range {batches} {{
    must(nn.Load(net, "before.safetensors"))
    loss, grads := tensor.Grad(params, func() *tensor.Tensor {{ return nn.CrossEntropy({wrap}.Forward(data["x"].At(k)), data["labels"].At(k)) }})
    optim.NewSGD(params, 0.1, optim.Momentum(0.9), optim.WeightDecay(1e-4)).Step(grads)
    results := map[string]*tensor.Tensor{{"loss": loss}}
    for i, p := range append(nn.NamedParams(net), nn.NamedBuffers(net)...) {{
        results[p.Name] = p.Tensor
        if i < len(grads) {{
            results[p.Name+".grad"] = grads[i]
        }}
    }}
    must(tensorio.SaveAll(fmt.Sprint(k, ".safetensors"), results))
}}
""")
        errors = []
        for k in range(batches):
            stepped = copy.deepcopy(net).double().train()
            loss = F.cross_entropy(stepped(data["x"][k].double()), data["labels"][k])
            loss.backward()
            torch.optim.SGD(stepped.parameters(), 0.1, momentum=0.9, weight_decay=1e-4).step()
            want = {"loss": loss.detach()} | stepped.state_dict() | {name + ".grad": p.grad for name, p in stepped.named_parameters()}
            got = load_file(self.path(str(k)))
            self.assertEqual({name: t.shape for name, t in got.items()}, {name: t.shape for name, t in want.items()})
            self.assertEqual(got["conv1.weight.grad"].dtype, dtype)
            errors.append(max((relative_error(got[name], want[name]), name) for name in want))
        return sorted(errors)

    def test_training_step_in_float64(self):
        [(error, name)] = self.step_errors(torch.float64, 1)
        self.assertLess(error, 1e-10, name)

    def test_training_step_on_three_devices(self):
        [(error, name)] = self.step_errors(torch.float64, 1, "nn.DataParallel(net, storage.CPU(0), storage.CPU(1), storage.CPU(2))")
        self.assertLess(error, 1e-10, name)

    def test_training_step_in_float32(self):
        # In about one batch of six, rounding carries some ReLU's input across zero, and gradients then move by
        # percents. PyTorch's own float32 does that too. A fault would show in every batch, and in float64.
        errors = self.step_errors(torch.float32, 7)
        self.assertLess(errors[2][0], 1e-4, errors)
        self.assertLess(errors[-1][0], 0.5, errors)


if __name__ == "__main__":
    unittest.main()

"""The zoo against torchvision: names, shapes, initialisation, logits and gradients."""
import json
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

    def assert_near(self, got, want, tolerance, name):
        """Relative to the largest value, since the small ones come from cancellation."""
        self.assertEqual((got.shape, got.dtype), (want.shape, want.dtype), name)
        self.assertGreater(want.abs().max(), 0, name)
        self.assertLessEqual((got - want).abs().max(), tolerance * want.abs().max(), name)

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
                self.assert_near(got, want, 1e-4, "logits")
                self.assertGreater((want[0] - want[1]).abs().max(), 1e-3 * want.abs().max(), "the logits hardly depend on the image")

    def check_training_step(self, dtype, tolerance, wrap="net"):
        net = randomized("resnet18").to(dtype).train()
        x, labels = torch.randn(5, 3, 64, 64, dtype=dtype), torch.randint(1000, (5,))
        save_file(net.state_dict(), self.path("before"))
        save_file({"x": x, "labels": labels}, self.path("batch"))
        self.run_script(f"""
batch, err := tensorio.LoadAll("batch.safetensors")
must(err)
net := zoo.ResNet18(1000)
params := nn.Params(net)
opt := optim.NewSGD(params, 0.1, optim.Momentum(0.9), optim.WeightDecay(1e-4))
nn.As(net, batch["x"].DType())
must(nn.Load(net, "before.safetensors"))
nn.SetTraining(net, true)
loss, grads := tensor.Grad(params, func() *tensor.Tensor {{ return nn.CrossEntropy({wrap}.Forward(batch["x"]), batch["labels"]) }})
opt.Step(grads)
results := map[string]*tensor.Tensor{{"loss": loss}}
for i, p := range nn.NamedParams(net) {{
    results[p.Name] = grads[i]
}}
must(tensorio.SaveAll("grads.safetensors", results))
must(nn.Save(net, "after.safetensors"))
""")
        loss = F.cross_entropy(net(x), labels)
        loss.backward()
        grads, after = load_file(self.path("grads")), load_file(self.path("after"))
        self.assert_near(grads["loss"], loss, tolerance, "loss")
        for name, param in net.named_parameters():
            self.assert_near(grads[name], param.grad, tolerance, "gradient of " + name)
        torch.optim.SGD(net.parameters(), 0.1, momentum=0.9, weight_decay=1e-4).step()
        for name, want in net.state_dict().items():
            self.assert_near(after[name], want, tolerance, name)

    def test_training_step(self):
        self.check_training_step(torch.float32, 1e-4)

    def test_training_step_in_float64(self):
        self.check_training_step(torch.float64, 1e-10)

    def test_training_step_on_three_devices(self):
        self.check_training_step(torch.float64, 1e-10, "nn.DataParallel(net, storage.CPU(0), storage.CPU(1), storage.CPU(2))")


if __name__ == "__main__":
    unittest.main()

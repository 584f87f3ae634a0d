"""Times a workload of catalog.py in PyTorch, transformers, NumPy or ONNX Runtime.

Prints one line of JSON: the median "seconds" of a call and, for the first two,
"peak_mib". That is the most resident memory above that of the process with its
imports done, or the most allocated on a GPU. A peer that does not do the workload prints nothing.
"""
import argparse
import contextlib
import functools
import importlib
import io
import json
import os
from collections.abc import Callable

import catalog
import torch
import torchvision
from timing import measure, memory_mib
from torch import nn


def sizes(argument):
    return [int(word) for word in argument.split("x")]


def dtype(flags):
    named = {"f64": torch.float64, "bf16": torch.bfloat16, "f16": torch.float16}
    return next((named[flag] for flag in flags if flag in named), torch.float32)


# The models of workloads/models.gox.

def perceptron(*widths):
    layers = [layer for pair in zip(widths, widths[1:]) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def mobilenet():
    def unit(channels, out, kernel, stride, groups):
        conv = nn.Conv2d(channels, out, kernel, stride, kernel // 2, groups=groups, bias=False)
        return [conv, nn.BatchNorm2d(out), nn.ReLU(inplace=True)]

    widths = [32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024]
    layers = unit(3, 32, 3, 2, 1)
    for channels, out in zip(widths, widths[1:]):
        layers += unit(channels, channels, 3, 2 if out > channels > 32 else 1, channels) + unit(channels, out, 1, 1, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1024, 1000))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(
            nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, activation="gelu", batch_first=True, norm_first=True)
            for _ in range(4)))
        self.head = nn.Linear(256, 10)

    def forward(self, x):
        return self.head(self.layers(x).mean(1))


class UNet(nn.Module):
    """That of workloads/unet.gox."""

    def __init__(self, channels: int, widths: list[int], classes: int) -> None:
        def double_conv(channels: int, out: int) -> nn.Module:
            return nn.Sequential(
                nn.Conv2d(channels, out, 3, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU(inplace=True),
                nn.Conv2d(out, out, 3, padding=1, bias=False), nn.BatchNorm2d(out), nn.ReLU(inplace=True))

        super().__init__()
        self.down = nn.ModuleList(double_conv(*pair) for pair in zip([channels] + widths, widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for narrow, wide in zip(widths, widths[1:]))
        self.merge = nn.ModuleList(double_conv(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, skips = self.down[0](x), []
        for down in self.down[1:]:
            skips.append(x)
            x = down(nn.functional.max_pool2d(x, 2))
        for up, merge in zip(self.up[::-1], self.merge[::-1]):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class GPTBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.qkv, self.proj = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = (part.unflatten(2, (-1, 64)).transpose(1, 2) for part in self.qkv(self.norm1(x)).chunk(3, 2))
        x = x + self.proj(nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    """That of workloads/gpt2.gox."""

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50257, width), nn.Embedding(1024, width)
        self.blocks = nn.Sequential(*(GPTBlock(width) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        for param in self.parameters():
            if param.dim() == 2:
                nn.init.normal_(param, std=0.02)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        return nn.functional.linear(self.norm(self.blocks(x)), self.tokens.weight)


def model(name):
    own = {
        "mlp": functools.partial(perceptron, 784, 256, 128, 10),
        "widemlp": functools.partial(perceptron, 1000, 2000, 1500, 100),
        "mobilenet": mobilenet,
        "transformer": Transformer,
    }
    return own[name]() if name in own else torchvision.models.get_model(name)


class Calls:
    """Has a method for each script in workloads/, which takes its arguments and returns the call to time."""

    def __init__(self, peer, device):
        self.peer, self.device = peer, device

    def normal(self, shape, flags=()):
        return torch.randn(sizes(shape), dtype=dtype(flags), device=self.device)

    def mixed(self, flags: tuple[str, ...]) -> contextlib.AbstractContextManager[object]:
        return torch.autocast(self.device, torch.bfloat16) if "autocast" in flags else contextlib.nullcontext()

    def decode(self, layers: str, width: str, vocabulary: str, *flags: str) -> Callable[[], object]:
        import transformers

        heads = int(width) // 64
        config = transformers.LlamaConfig(
            vocab_size=int(vocabulary), hidden_size=int(width), intermediate_size=int(width) * 8 // 3, num_hidden_layers=int(layers),
            num_attention_heads=heads, num_key_value_heads=heads // 3, tie_word_embeddings=True, eos_token_id=None, pad_token_id=0)
        with torch.device(self.device):
            lm, prompt = transformers.LlamaForCausalLM(config).to(dtype(flags)).eval(), torch.tensor([[1]])
        return functools.partial(torch.inference_mode()(lm.generate), prompt, max_new_tokens=64, do_sample=False)

    def matmul(self, shape, *flags):
        *batch, m, k, n = sizes(shape)

        def operand(rows, cols, flag):
            uniform = functools.partial(torch.rand, *batch, dtype=dtype(flags), device=self.device)
            x = uniform(cols, rows).mT if flag in flags else uniform(rows, cols)
            return x.numpy() if self.peer == "numpy" else x

        left, right = operand(m, k, "ta"), operand(k, n, "tb")
        return lambda: left @ right

    def chain(self, shape, *flags):
        x = self.normal(shape, flags)
        return lambda: (x * x + x).tanh()

    def sum(self, shape, axis, *flags):
        x = self.normal(shape, flags)
        return x.sum if axis == "all" else functools.partial(x.sum, sizes(axis))

    def softmax(self, shape, axis, *flags):
        return functools.partial(self.normal(shape, flags).softmax, int(axis))

    def conv(self, shape: str, out: str, kernel: str, stride: str, dilation: str, *flags: str) -> Callable[[], object]:
        x = self.normal(shape).requires_grad_("grad" in flags)
        kind = getattr(nn, f"Conv{'Transpose' * ('transposed' in flags)}{x.dim() - 2}d")
        padding = (int(kernel) - 1) * int(dilation) // 2
        layer = kind(x.shape[1], int(out), int(kernel), int(stride), padding, dilation=int(dilation), device=self.device)
        if "grad" in flags:
            return lambda: torch.autograd.grad(layer(x).sum(), [x, layer.weight])
        return functools.partial(torch.inference_mode()(layer.forward), x)

    def unet(self, shape: str, widths: str, classes: str) -> Callable[[], object]:
        x = self.normal(shape)
        net = UNet(x.shape[1], sizes(widths), int(classes)).to(self.device)
        labels = torch.randint(int(classes), x[:, 0].shape, device=self.device)
        adam = torch.optim.Adam(net.parameters(), lr=0.001)

        def call() -> None:
            adam.zero_grad()
            nn.functional.cross_entropy(net(x), labels).backward()
            adam.step()

        return call

    def gpt2(self, shape: str, layers: str, width: str, *flags: str) -> Callable[[], object]:
        net = GPT(int(layers), int(width)).to(self.device)
        ids, labels = torch.randint(net.tokens.num_embeddings, [2, *sizes(shape)], device=self.device)
        adamw = torch.optim.AdamW(net.parameters(), lr=6e-4)

        def call() -> None:
            adamw.zero_grad()
            with self.mixed(flags):
                loss = nn.functional.cross_entropy(net(ids).flatten(0, 1), labels.flatten())
            loss.backward()
            adamw.step()

        return call

    def attention(self, shape: str, *flags: str) -> Callable[[], object]:
        attend, inputs = nn.functional.scaled_dot_product_attention, [self.normal(shape) for _ in range(3)]
        if "decode" in flags:
            return functools.partial(attend, inputs[0][:, :, :1].clone(), inputs[1], inputs[2])
        query, key, value = (x.requires_grad_() for x in inputs)
        return lambda: torch.autograd.grad(attend(query, key, value, is_causal=True).sum(), inputs)

    def infer(self, name, shape, *flags):
        net, x = model(name).to(self.device, dtype(flags)).eval(), self.normal(shape, flags)
        if self.peer == "pytorch":
            return functools.partial(torch.inference_mode()(net.forward), x)
        import onnxruntime

        graph = io.BytesIO()
        torch.onnx.export(net, (x,), graph, input_names=["input"], dynamo=False)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = len(os.sched_getaffinity(0))  # by default it ignores affinity
        session = onnxruntime.InferenceSession(graph.getvalue(), settings)
        return functools.partial(session.run, None, {"input": x.numpy()})

    def recurrent(self, cell: str, shape: str, *flags: str) -> Callable[[], object]:
        x, target, width = self.normal(shape), self.normal(shape), sizes(shape)[2]
        net = {"lstm": nn.LSTM, "gru": nn.GRU}[cell](width, width, 2, batch_first=True, device=self.device)
        if "infer" in flags:
            return functools.partial(torch.inference_mode()(net.forward), x)
        adam = torch.optim.Adam(net.parameters(), lr=0.001)

        def call() -> None:
            adam.zero_grad()
            nn.functional.mse_loss(net(x)[0], target).backward()
            adam.step()

        return call

    def train(self, name, shape, classes, *flags):
        net, x = model(name).to(self.device), self.normal(shape)
        labels = torch.randint(int(classes), [len(x)], device=self.device)
        sgd, loss = torch.optim.SGD(net.parameters(), lr=0.001, momentum=0.9), nn.functional.cross_entropy

        def call():
            sgd.zero_grad()
            with self.mixed(flags):
                value = loss(net(x), labels)
            value.backward()
            sgd.step()

        return call


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("--peer", choices=["pytorch", "transformers", "numpy", "onnxruntime"], default="pytorch")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    try:
        kind, arguments = catalog.recipe(args.workload)
    except ValueError as error:
        parser.error(str(error))
    on_gpu, on_pytorch = args.device == "cuda", args.peer in ("pytorch", "transformers")
    if args.peer not in catalog.PEERS[kind] or on_gpu and not on_pytorch:
        return
    torch.backends.cudnn.allow_tf32 = False  # gox computes in full float32
    if args.peer == "transformers":
        importlib.import_module("transformers.models.llama.modeling_llama")

    idle = memory_mib("VmRSS")
    call = getattr(Calls(args.peer, args.device), kind)(*arguments)
    result = {"workload": args.workload, "peer": args.peer}
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    result["seconds"] = measure(call, torch.cuda.synchronize if on_gpu else lambda: None)
    if on_gpu:
        result["peak_mib"] = torch.cuda.max_memory_allocated() >> 20
    elif on_pytorch:
        result["peak_mib"] = memory_mib("VmHWM") - idle
    print(json.dumps(result))


if __name__ == "__main__":
    main()

"""The workloads that tensors.py and peer.py know.

A recipe is the name of a script in workloads/ and its arguments. Wherever a name
is taken, so is a recipe with commas for its spaces: matmul,300x200x100,tb.
"""

# The name, the recipe, and the most that gox's time may be over the fastest peer's.
MAIN = {
    "matmul-256": ("matmul 256x256x256", 1.0),
    "matmul-2048": ("matmul 2048x2048x2048", 1.05),
    "matmul-2048-bf16": ("matmul 2048x2048x2048 bf16", 1.0),
    "matmul-1024-f64": ("matmul 1024x1024x1024 f64", 1.05),
    "matvec-4096": ("matmul 1x4096x4096", 1.0),
    "chain-16": ("chain 16", 0.8),
    "chain-16m": ("chain 16777216", 0.2),
    "sum-16m": ("sum 16777216 all", 1.0),
    "softmax-4096": ("softmax 4096x4096 1", 0.4),
    "softmax-leading": ("softmax 3x1000000 0", 0.7),
    "attention-4096": ("attention 1x12x4096x64", 0.8),
    "mlp-train-128": ("train mlp 128x784 10", 0.7),
    "gpt2-train": ("gpt2 1x256 12 768", 0.7),
    "lstm-train": ("recurrent lstm 32x100x256", 1.0),
    "unet-train": ("unet 4x3x128x128 32x64x128x256 8", 0.7),
    "resnet101-infer-1": ("infer resnet101 1x3x224x224", 1.0),
    "vgg16-infer-4": ("infer vgg16 4x3x224x224", 1.0),
    "resnet18-train-8": ("train resnet18 8x3x224x224 1000", 0.8),
}

# Whole models for an H100, on which gox is also to take no more memory than its peer.
GPU = {
    "resnet50-train-64-bf16": ("train resnet50 64x3x224x224 1000 autocast", 1.0),
    "gpt2-train-8-bf16": ("gpt2 8x1024 12 768 autocast", 1.0),
    "resnet50-infer-1-bf16": ("infer resnet50 1x3x224x224 bf16", 0.5),
    "decode-135m-bf16": ("decode 30 576 49152 bf16", 0.2),
}

# On a GPU, the most that gox's time may be over its peer's.
GPU_TARGETS = {"matmul-2048": 1.05, "chain-16": 1.0, "mlp-train-128": 1.0} | {name: most for name, (_, most) in GPU.items()}

# Other sizes and models, which show whether a gain is general. They have no targets.
OTHER = {
    "matmul-odd": "matmul 257x263x251",
    "matmul-odd-f64": "matmul 777x1001x555 f64",
    "matmul-4400": "matmul 4400x4400x4400",
    "matmul-32": "matmul 32x32x32",
    "matmul-ta": "matmul 1000x1000x1000 ta",
    "matmul-tb": "matmul 1000x1000x1000 tb",
    "matmul-tall": "matmul 100000x64x16",
    "matmul-deep": "matmul 48x100000x48 ta",
    "matmul-shallow": "matmul 2000x8x2000",
    "matmul-4-rows": "matmul 4x25088x4096 tb",
    "matmul-24-rows": "matmul 24x4096x4096 tb",
    "batched-4": "matmul 20000x4x4x4",
    "batched-heads": "matmul 96x128x64x128 tb",
    "matvec-column": "matmul 4099x4093x1",
    "matvec-13000": "matmul 1x13000x13000",
    "matvec-bf16": "matmul 1x4096x8192 tb bf16",
    "matmul-16-rows-bf16": "matmul 16x4096x4096 tb bf16",
    "matmul-1000-f16": "matmul 1000x1000x1000 tb f16",
    "chain-1001": "chain 1001",
    "chain-1m-f64": "chain 1000003 f64",
    "chain-160m": "chain 160000000",
    "sum-160m": "sum 160000000 all",
    "sum-columns": "sum 4001x3999 0",
    "sum-short-rows": "sum 1000000x10 1",
    "softmax-columns": "softmax 3001x2999 0",
    "softmax-short-rows": "softmax 500000x10 1",
    "conv-whisper": "conv 1x384x3000 384 3 2 1",
    "conv-vocoder": "conv 1x32x100000 32 7 1 12",
    "conv-vocoder-up": "conv 1x128x4000 64 16 8 1 transposed",
    "conv-wavenet-grad": "conv 1x64x100000 64 2 1 512 grad",
    "conv-volume-grad": "conv 2x32x32x32x32 32 3 1 1 grad",
    "attention-256": "attention 1x12x256x64",
    "attention-decode": "attention 1x12x16384x64 decode",
    "mlp-train-1": "train mlp 1x784 10",
    "mlp-train-1280": "train mlp 1280x784 10",
    "gpt2-train-logits": "gpt2 1x256 12 768 logits",
    "gru-train": "recurrent gru 32x100x256",
    "lstm-train-narrow": "recurrent lstm 64x200x50",
    "lstm-infer-1": "recurrent lstm 1x500x256 infer",
    "widemlp-train-50": "train widemlp 50x1000 100",
    "transformer-train-8": "train transformer 8x128x256 10",
    "mobilenet-train-8": "train mobilenet 8x3x128x128 1000",
    "resnet50-train-4": "train resnet50 4x3x161x161 1000",
    "transformer-infer-8": "infer transformer 8x128x256",
    "mobilenet-infer-1": "infer mobilenet 1x3x224x224",
    "resnet18-infer-odd": "infer resnet18 3x3x199x301",
    "resnet50-infer-10": "infer resnet50 10x3x224x224",
}

# The peers that do each kind of workload.
PEERS = {
    "matmul": ["pytorch", "numpy"],
    "chain": ["pytorch"],
    "sum": ["pytorch"],
    "attention": ["pytorch"],
    "softmax": ["pytorch"],
    "conv": ["pytorch"],
    "unet": ["pytorch"],
    "gpt2": ["pytorch"],
    "decode": ["transformers"],
    "train": ["pytorch"],
    "recurrent": ["pytorch"],
    "infer": ["pytorch", "onnxruntime"],
}


def recipe(workload):
    """Returns the kind of a workload and its arguments."""
    targeted = MAIN | GPU
    text = targeted[workload][0] if workload in targeted else OTHER.get(workload, workload.replace(",", " "))
    kind, _, arguments = text.partition(" ")
    if kind not in PEERS or not arguments:
        raise ValueError(f"{workload!r} is neither a workload nor a recipe; bench/catalog.py lists them")
    return kind, arguments.split()

"""Training models that cells define."""
import pathlib
import subprocess
import tempfile
import unittest

import torch
from safetensors.torch import load_file

from support import gox

LANGUAGE_MODEL = """
type block struct {
    norm      *nn.LayerNorm
    Attention *nn.MultiheadAttention `nn:"attn"`
    MLP       nn.Module
}

func (b block) Forward(x *tensor.Tensor) *tensor.Tensor {
    x = x.Add(b.Attention.Forward(b.norm.Forward(x)))
    return x.Add(b.MLP.Forward(x))
}

// %%
type Model struct {
    *nn.Embedding `nn:"tokens"`
    position *tensor.Tensor
    blocks   []nn.Module
    heads    map[string]*nn.Linear
    Scale    *tensor.Tensor `nn:",buffer"`
    last     *tensor.Tensor `nn:"-"`
    self     *Model
    training bool
}

func (m *Model) Forward(tokens *tensor.Tensor) *tensor.Tensor {
    x := m.Embedding.Forward(tokens).Add(m.position)
    for _, b := range m.blocks {
        x = tensor.Checkpoint(func() *tensor.Tensor { return b.Forward(x) })
    }
    if !m.training { // a replica may not store
        m.last = x
    }
    return m.heads["next"].Forward(nn.Drop(x, 0.05, m.training)).Mul(m.Scale)
}

func newModel() *Model {
    m := &Model{Embedding: nn.NewEmbedding(6, 16), position: tensor.Randn(4, 16), Scale: tensor.Full(0.5)}
    for range 2 {
        mlp := nn.Sequential{nn.NewLinear(16, 32), nn.GELU{}, nn.NewLinear(32, 16)}
        m.blocks = append(m.blocks, block{nn.NewLayerNorm(16), nn.NewMultiheadAttention(16, 2, nn.Causal()), mlp})
    }
    m.heads, m.self = map[string]*nn.Linear{"next": {Weight: m.Weight}}, m
    return m
}

// %%
tensor.Seed(1)
model := newModel()
tokens := tensor.RandInt(0, 6, 256, 4)
first := tokens.Slice(1, 0, 1).Expand(-1, 4) // the task: repeat the first token
params := nn.Params(model)
opt := optim.NewAdam(params, 0.01)
parallel := nn.DataParallel(model, storage.CPU(0), storage.CPU(1))
nn.SetTraining(parallel, true)
fmt.Println(model.training, len(params))
for range 15 {
    for x, y := range optim.Batches(tokens, first, 32) {
        _, grads := tensor.Grad(params, func() *tensor.Tensor { return nn.CrossEntropy(parallel.Forward(x).Transpose(1, 2), y) })
        optim.ClipNorm(grads, 1)
        opt.Step(grads)
    }
}

// %%
if err := nn.Save(model, "model.safetensors"); err != nil {
    panic(err)
}
again := newModel()
if err := nn.Load(again, "model.safetensors"); err != nil {
    panic(err)
}
nn.To(again, storage.CPU(2))
logits := again.Forward(tokens.To(storage.CPU(2)))
fmt.Println(logits.ArgMax(2).To(storage.CPU(0)).Eq(first).Mean().Item())
fmt.Println(nn.Summary(again, 1, 4))
tensorio.SaveAll("results.safetensors", map[string]*tensor.Tensor{"tokens": tokens, "logits": logits})
"""


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attn = torch.nn.LayerNorm(16), torch.nn.MultiheadAttention(16, 2, batch_first=True)
        self.mlp = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 16))

    def forward(self, x):
        y = self.norm(x)
        x = x + self.attn(y, y, y, attn_mask=torch.ones(4, 4, dtype=torch.bool).triu(1))[0]
        return x + self.mlp(x)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.position = torch.nn.Embedding(6, 16), torch.nn.Parameter(torch.zeros(4, 16))
        self.blocks = torch.nn.Sequential(Block(), Block())
        self.heads = torch.nn.ModuleDict({"next": torch.nn.Linear(16, 6, bias=False)})
        self.register_buffer("scale", torch.zeros(()))

    def forward(self, tokens):
        return self.heads["next"](self.blocks(self.tokens(tokens) + self.position)) * self.scale


class Training(unittest.TestCase):
    def run_script(self, path):
        done = subprocess.run([gox(), path.name], cwd=path.parent, capture_output=True, text=True, timeout=900)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_a_struct_from_a_cell_trains_and_pytorch_loads_it(self):
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "model.gox").write_text(LANGUAGE_MODEL)
        found, accuracy, summary = self.run_script(folder / "model.gox").split("\n", 2)
        self.assertEqual(found, "true 22")
        self.assertGreater(float(accuracy), 0.99)
        self.assertRegex(summary, r"blocks\.1\.attn +MultiheadAttention +\[1 4 16\] +1,088 +0 B\n")  # a Checkpoint saves nothing
        twin, results = Model(), load_file(folder / "results.safetensors")
        twin.load_state_dict(load_file(folder / "model.safetensors"), strict=True)
        torch.testing.assert_close(results["logits"], twin(results["tokens"]), rtol=1e-4, atol=1e-4)


if __name__ == "__main__":
    unittest.main()

"""Each way of getting gox must do the main job, away from the checkout."""
import glob
import hashlib
import os
import platform
import subprocess
import tarfile
import tempfile
import unittest

import nbclient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbformat import v4

from support import ROOT, TIMEOUT, long

MODULE = "github.com/gox-notebook/gox"

# Training, a plot and the help need the bindings, the fonts and the doc index that the binary carries.
JOB = """
x := tensor.Linspace(-1, 1, 64).Unsqueeze(1)
net := nn.NewLinear(1, 1)
opt := optim.NewSGD(nn.Params(net), 0.5)
for range 100 {
    _, grads := tensor.Grad(nn.Params(net), func() *tensor.Tensor { return nn.MSE(net.Forward(x), x.Mul(3)) })
    opt.Step(grads)
}
fmt.Printf("slope %.2f\\n", slices.Max(net.Weight.Float64s()))
if err := display.Line(x).Save("line.png"); err != nil {
    panic(err)
}
tensor.Grad?
"""

LIBRARY_USER = """package main

import (
	"fmt"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func main() {
	x := tensor.Ones(3, 3)
	fmt.Println(x.MatMul(x).Sum().Item())
	x.Free()
	storage.Collect()
	fmt.Println(storage.CPU(0).Stats().Live)
}
"""


def run(*command, cwd=ROOT, **env):
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=15 * TIMEOUT)
    if done.returncode:
        raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


class Package(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory(prefix="gox-package-"))

    def check_main_job(self, program):
        """Runs a script with no Go toolchain in reach, then a notebook through the installed kernel."""
        work = os.path.join(self.folder, "work")
        os.mkdir(work)
        with open(os.path.join(work, "job.gox"), "w") as file:
            file.write(JOB)
        done = run(program, "job.gox", cwd=work, PATH="", GOROOT=work)
        self.assertIn("slope 3.00\n", done.stdout)
        self.assertIn("Grad calls f", done.stdout)
        self.assertIn("cpu:0  live 264 B", done.stderr)
        self.assertGreater(os.path.getsize(os.path.join(work, "line.png")), 1000)

        run(program, "install", "--prefix", work, cwd=work)
        specs = KernelSpecManager(kernel_dirs=[os.path.join(work, "share", "jupyter", "kernels")])
        self.assertEqual(specs.get_kernel_spec("gox").argv[0], program)
        notebook = v4.new_notebook(cells=[v4.new_code_cell(JOB)])
        manager = AsyncKernelManager(kernel_name="gox", kernel_spec_manager=specs)
        client = nbclient.NotebookClient(notebook, km=manager, timeout=TIMEOUT, resources={"metadata": {"path": work}})
        client.execute(cleanup_kc=True)
        self.assertEqual(notebook.cells[0].outputs[0].text, "slope 3.00\n")

    def test_install_from_a_clone(self):
        run("go", "install", "./cmd/gox", GOBIN=self.folder)
        self.check_main_job(os.path.join(self.folder, "gox"))

    def test_archive(self):
        target = "linux-" + {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
        run("go", "run", "./internal/dev/release", "-o", self.folder, target)
        (archive,) = glob.glob(os.path.join(self.folder, f"gox-*-{target}.tar.gz"))
        with open(archive, "rb") as file, open(os.path.join(self.folder, "SHA256SUMS")) as sums:
            self.assertEqual(sums.read().split(), [hashlib.sha256(file.read()).hexdigest(), os.path.basename(archive)])
        with tarfile.open(archive) as contents:
            contents.extractall(self.folder, filter="data")
        top = archive.removesuffix(".tar.gz")
        packed = ["CHANGELOG.md", "LICENSE", "NOTICE", "README.md", "docs", "gox", "notebooks"]
        self.assertEqual(sorted(os.listdir(top)), packed)
        self.check_main_job(os.path.join(top, "gox"))

    @long
    def test_long_install_at_a_version_and_import(self):
        """The module comes from a local git repository, and its dependencies from the module cache."""
        origin = os.path.join(self.folder, "origin")
        run("git", "clone", "--quiet", "--bare", ROOT, origin)
        run("git", "tag", "--force", "v0.99.0", cwd=origin)
        run("go", "mod", "download")
        cache = os.path.join(run("go", "env", "GOMODCACHE").stdout.strip(), "cache", "download")
        env = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.file://{origin}.insteadOf",
            "GIT_CONFIG_VALUE_0": f"https://{MODULE}",
            "GIT_ALLOW_PROTOCOL": "file",
            "GONOPROXY": MODULE,
            "GOPROXY": f"file://{cache}",
            "GOSUMDB": "off",
            "GOMODCACHE": os.path.join(self.folder, "modules"),
            "GOFLAGS": "-modcacherw -trimpath " + os.environ.get("GOFLAGS", ""),
            "GOBIN": self.folder,
        }
        run("go", "install", f"{MODULE}/cmd/gox@v0.99.0", cwd=self.folder, **env)
        program = os.path.join(self.folder, "gox")
        self.assertRegex(run(program, "version").stdout, r"^gox v0\.99\.0 ")
        self.check_main_job(program)

        user = os.path.join(self.folder, "user")
        os.mkdir(user)
        with open(os.path.join(user, "main.go"), "w") as file:
            file.write(LIBRARY_USER)
        run("go", "mod", "init", "example.com/user", cwd=user, **env)
        run("go", "get", f"{MODULE}/tensor@v0.99.0", cwd=user, **env)
        self.assertEqual(run("go", "run", ".", cwd=user, **env).stdout, "27\n0\n")
        linked = set(run("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", cwd=user, **env).stdout.split())
        self.assertEqual(linked, {"example.com/user", MODULE, "golang.org/x/sys", "gonum.org/v1/gonum"})

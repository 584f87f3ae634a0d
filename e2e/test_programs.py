"""gox build, from a copy of gox that is far from any checkout. The notebooks' programs are in test_notebooks.py."""
import os
import pathlib
import shutil
import subprocess
import tempfile
import unittest

from support import TIMEOUT, gox, long


class Build(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory(prefix="gox build ")))
        self.gox = shutil.copy(gox(), self.folder / "installed")
        self.work = self.folder / "work"
        self.work.mkdir()

    def run_there(self, *command, **env):
        env = os.environ | {"GOX_CACHE": str(self.folder / "cache")} | env
        done = subprocess.run(command, check=False, cwd=self.work, env=env, capture_output=True, text=True, timeout=15 * TIMEOUT)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_a_program_has_no_interpreter_and_needs_no_go(self):
        (self.work / "sum.gox").write_text('n := flag.Int("n", 1, "")\nflag.Parse()\n(tensor.Arange(*n) * 2).Sum().Item()\n')
        self.run_there(self.gox, "build", "sum.gox")
        self.assertEqual(sorted(os.listdir(self.work)), ["sum", "sum.gox"])
        self.assertEqual(self.run_there("./sum", "-n", "5", PATH=""), "20\n")
        symbols = self.run_there("go", "tool", "nm", "sum")
        self.assertIn("gox/tensor.", symbols)
        self.assertNotRegex(symbols, r"gox/internal/(lang|shell)|yaegi|go/types")

    @long
    def test_long_for_arm64(self):
        (self.work / "a.gox").write_text("fmt.Println(runtime.GOARCH, tensor.Ones(2, 2).MatMul(tensor.Ones(2, 2)).Sum().Item())")
        self.run_there(self.gox, "build", "a.gox", "-o", "bin/", GOARCH="arm64")
        self.assertEqual(self.run_there("qemu-aarch64", "bin/a"), "arm64 8\n")

    @long
    def test_long_for_windows(self):
        (self.work / "a.gox").write_text("println(1)")
        self.run_there(self.gox, "build", "a.gox", GOOS="windows")
        self.assertEqual((self.work / "a.exe").read_bytes()[:2], b"MZ")

"""Runs the notebooks of each release, which are kept as scripts."""
import glob
import os
import shutil
import subprocess
import tempfile
import unittest

from support import ROOT, TIMEOUT, gox

NEEDS = {
    "checkpoint": [os.path.join(ROOT, "..", "shared", "data", "checkpoints", "det1" + end) for end in ("-symbol.json", "-0001.params")],
    "classifier": ["/usr/share/datasets/fashion-mnist"],
}


def read(path):
    with open(path, encoding="utf-8") as file:
        return file.read()


class ReleasedNotebooks(unittest.TestCase):
    def test_each_still_runs(self):
        paths = glob.glob(os.path.join(ROOT, "internal", "dev", "released", "testdata", "*", "notebooks", "*.gox"))
        self.assertTrue(paths)
        for path in paths:
            name = os.path.basename(path).removesuffix(".gox")
            with self.subTest(path), tempfile.TemporaryDirectory() as work:
                for need in NEEDS.get(name, []):
                    if not os.path.exists(need) and os.environ.get("CI") != "true":
                        self.skipTest(f"{need} is absent")
                    if os.path.isfile(need):
                        shutil.copy(need, work)
                if name == "classifier":  # it trains for minutes, which test_notebooks does if it is unchanged
                    today = os.path.join(work, "today.gox")
                    subprocess.run([gox(), "convert", os.path.join(ROOT, "notebooks", "classifier.ipynb"), today], check=True, capture_output=True)
                    if read(today) == read(path):
                        continue
                run = subprocess.run([gox(), path], cwd=work, capture_output=True, text=True, timeout=10 * TIMEOUT, check=False)
                self.assertEqual(run.returncode, 0, run.stderr)

"""Only a built program knows its modules' versions, so Go's tests cannot check them."""
import pathlib
import re
import subprocess
import tempfile
import unittest

from support import TIMEOUT, gox

GONUM = "gonum.org/v1/gonum"


class BuiltInModules(unittest.TestCase):
    def test_another_version_is_refused_with_advice_that_works(self):
        with tempfile.TemporaryDirectory() as folder:
            def run(version, code):
                pathlib.Path(folder, "go.mod").write_text(f"module x.test/app\ngo 1.26\nrequire {GONUM} {version}\n")
                return subprocess.run([gox(), "-e", code], check=False, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT)

            pathlib.Path(folder, "own.go").write_text(f'package app\nimport _ "{GONUM}/mat"\n')
            for code in [f'import "{GONUM}/mat"', 'import "x.test/app"']:
                refused = run("v0.9.0", code)
                self.assertEqual(refused.returncode, 1)
                self.assertIn(f"go.mod asks for {GONUM}@v0.9.0", refused.stderr)
                advised = re.search(rf"go get {GONUM}@(\S+)", refused.stderr)[1]
                self.assertEqual(run(advised, code).stderr, "")

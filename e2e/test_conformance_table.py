"""The stored conformance table is what its cases give under the installed PyTorch."""
import pathlib
import subprocess
import sys
import unittest

GENERATOR = pathlib.Path(__file__).parent.parent / "internal" / "dev" / "conformance" / "generate.py"


class ConformanceTable(unittest.TestCase):
    def test_is_current(self):
        run = subprocess.run([sys.executable, "-W", "ignore", GENERATOR, "--check"], capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)

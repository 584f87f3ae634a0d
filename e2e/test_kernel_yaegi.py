"""The second kernel, beside the first."""
import subprocess
import unittest

import nbclient
import nbformat

import support


class Yaegi(unittest.TestCase):
    def test_a_notebook_runs_on_the_second_kernel(self):
        prefix = support.install_kernel()
        subprocess.run([support.gox(), "install", "--engine", "yaegi", "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in [
            'type Bold string\nfunc (b Bold) HTML() string { return "<b>" + string(b) + "</b>" }\nBold("a")',
            "runtime.Caller(0)",
            "x := tensor.Ones(1024, 1024)",
        ]])
        nbclient.NotebookClient(notebook, kernel_name="gox-yaegi", timeout=support.TIMEOUT, allow_errors=True).execute()
        rendered, refused, allocated = (cell.outputs[-1] for cell in notebook.cells)
        self.assertEqual(rendered.data["text/html"], "<b>a</b>")
        self.assertIn("the yaegi engine cannot run this", refused.evalue)
        self.assertIn("live 4.00 MiB", allocated.data["text/plain"])

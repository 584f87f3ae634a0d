"""gox run --output must write what nbclient would save for the same cells."""
import os
import subprocess
import tempfile
import unittest

import nbclient
import nbformat
from nbformat import v4

from support import TIMEOUT, gox, install_kernel

CELLS = [
    'fmt.Println("<a> é")\nfmt.Print("b")\n1 + 1',
    'fmt.Fprintln(os.Stderr, "warning")\nDisplay(display.HTML("<b>x</b>\\n<i>y</i>"))\n!echo child',
    'for i := range 3 { display.Update("n", i) }',
    'display.Update("n", "from a later cell")',
    'fmt.Println("gone")\ndisplay.Clear(false)\nfmt.Println("also gone")\ndisplay.Clear(true)\nfmt.Println("kept")\ndisplay.Clear(true)',
    "display.PNG([]byte{0x89, 'P', 'N', 'G'})",
    "",
    'fmt.Println("before")\npanic("no")',
    '"after"',
]


def sample():
    cells = [v4.new_markdown_cell("# Title", attachments={"a.png": {"image/png": "AA=="}})]
    cells += [v4.new_code_cell(code, metadata={"mine": [1.5, "<"]}) for code in CELLS]
    cells[-2].metadata["tags"] = ["raises-exception"]
    return v4.new_notebook(cells=cells, metadata={"authors": [{"name": "gox"}]})


def joined(outputs):
    """Merges neighbouring pieces of a stream, as JupyterLab does."""
    merged = []
    for output in outputs:
        if merged and output.output_type == "stream" and merged[-1].get("name") == output.name:
            merged[-1].text += output.text
        else:
            merged.append(output)
    return merged


class RunOutput(unittest.TestCase):
    def test_equals_nbclient(self):
        install_kernel()
        want = sample()
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "a.ipynb")
            nbformat.write(want, path)
            subprocess.run([gox(), "run", "--output", path, path], check=True, timeout=TIMEOUT)
            with open(path, encoding="utf-8") as file:
                text = file.read()
        got = nbformat.reads(text, as_version=4)
        nbformat.validate(got)
        self.assertEqual(text, nbformat.writes(got) + "\n", "saving in Jupyter would change the file")

        nbclient.NotebookClient(want, kernel_name="gox", timeout=TIMEOUT, record_timing=False).execute()
        for cell in want.cells:
            if cell.cell_type == "code":
                cell.outputs = joined(cell.outputs)
        # nbclient counts the cells itself; the blank one is not counted by either.
        self.assertEqual(got.cells, want.cells)
        self.assertEqual(got.metadata.authors, want.metadata.authors)
        self.assertEqual(got.metadata.language_info, want.metadata.language_info)

    def test_converted_script_is_a_valid_notebook(self):
        with tempfile.TemporaryDirectory() as folder:
            first, script, second = (os.path.join(folder, name) for name in ("a.ipynb", "a.gox", "b.ipynb"))
            nbformat.write(sample(), first)
            subprocess.run([gox(), "convert", first], check=True)
            subprocess.run([gox(), "convert", script, second], check=True)
            got = nbformat.read(second, as_version=4)
        nbformat.validate(got)
        want = [cell for cell in sample().cells if cell.source]
        for cell in got.cells + want:
            del cell["id"]
        self.assertEqual(got.cells, want)

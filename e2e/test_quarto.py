"""Quarto must render a document with the kernel."""
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import unittest

from support import TIMEOUT, install_kernel

DOCUMENT = """---
jupyter: gox
---

```{go}
//| include: false
%mem auto off
hidden := tensor.Arange(4)
```

```{go}
#| label: sum
#| fig-cap: "It's a ` ("
%%time
fmt.Println("the sum is", hidden.Sum().Item())
```

```{go}
#| label: unwanted
#| eval: false
os.WriteFile("ran", nil, 0o644)
```

```{go}
//| echo: false
//| fig-cap: A line
display.Line(hidden)
```

The answer is `{go} 6 * 7`.
"""


def quarto():
    path = shutil.which("quarto")
    if not path:
        raise RuntimeError("quarto is not on the PATH; .ci/tools installs it")
    prefix = pathlib.Path(path).parents[1]
    if (prefix / "conda-meta").is_dir():  # that build finds its parts only once activated
        return ["micromamba", "run", "--prefix", str(prefix), path]
    return [path]


class Quarto(unittest.TestCase):
    def test_renders_a_document(self):
        install_kernel()
        with tempfile.TemporaryDirectory() as name:
            folder = pathlib.Path(name)
            (folder / "a.qmd").write_text(DOCUMENT)
            done = subprocess.run(
                [*quarto(), "render", "a.qmd", "--to", "markdown", "--no-execute-daemon"], check=False, cwd=folder,
                env=os.environ | {"QUARTO_PYTHON": sys.executable}, capture_output=True, text=True, timeout=5 * TIMEOUT,
            )
            self.assertEqual(done.returncode, 0, done.stderr)
            page = (folder / "a.md").read_text()
            self.assertIn("the sum is 6", page)
            self.assertIn("The answer is 42.", page)
            self.assertRegex(page, r"!\[A\sline\]\(a_files/\S+\.png\)")
            for absent in ["Arange", "display.Line", "cpu:0"]:
                self.assertNotIn(absent, page)
            self.assertFalse((folder / "ran").exists())

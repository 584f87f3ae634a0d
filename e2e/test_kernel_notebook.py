"""Whole notebooks, run by nbclient on the installed kernel."""
import re
import unittest

import nbclient
import nbformat

import support

MEMORY_LINE = re.compile(r"cpu:0 +live (?P<live>.+?)(?: \(.+\))? · cached (?P<cached>.+?) · pool (?P<pool>.+?) · peak .+ │ used .+ of .+")


def execute(*sources, **options):
    support.install_kernel()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    nbclient.NotebookClient(notebook, kernel_name="gox", timeout=support.TIMEOUT, **options).execute()
    nbformat.validate(notebook)
    return notebook


class Notebooks(unittest.TestCase):
    def memory_line(self, cell):
        last = cell.outputs[-1]
        self.assertEqual(last.output_type, "display_data")
        match = MEMORY_LINE.fullmatch(last.data["text/plain"].strip())
        self.assertTrue(match, last.data["text/plain"])
        return match.groupdict()

    def test_a_deleted_tensor_is_cached_reused_and_handed_back(self):
        notebook = execute(
            "device := storage.CPU(0)",
            "big := tensor.Ones(1024, 1024, 256)\nmappings := device.Stats().SystemAllocs",
            "%del big",
            "again := tensor.Ones(256, 1024, 1024)\nfmt.Println(device.Stats().SystemAllocs-mappings, device.Stats().Used>>30)",
            "again = nil",
            "%empty_cache",
            "fmt.Println(device.Stats().Used < 200<<20)",
        )
        first, *cells = notebook.cells
        self.assertEqual(first.outputs, [], "there is no memory line before the first tensor")
        gib, none = "1.00 GiB", "0 B"
        held = {"live": gib, "cached": none, "pool": gib}
        cached = {"live": none, "cached": gib, "pool": gib}
        empty = {"live": none, "cached": none, "pool": none}
        self.assertEqual([self.memory_line(cell) for cell in cells], [held, cached, held, cached, empty, empty])
        self.assertEqual(cells[2].outputs[0].text, "0 1\n", "no new mapping, and a resident gibibyte")
        self.assertEqual(cells[5].outputs[0].text, "true\n")
        self.assertEqual([cell.execution_count for cell in notebook.cells], [1, 2, 3, 4, 5, 6, 7])
        self.assertEqual(notebook.metadata.language_info.name, "go")

    def test_updates_and_clears_leave_only_the_latest(self):
        updated, _, cleared = execute(
            'display.Update("status", display.HTML("started"))',
            'for i := range 5000 {\n\tdisplay.Update("status", display.HTML(fmt.Sprint(i)))\n}',
            'for i := range 3 {\n\tdisplay.Clear(true)\n\tfmt.Println("frame", i)\n}',
        ).cells
        self.assertEqual([output.data["text/html"] for output in updated.outputs], ["4999"])
        self.assertEqual([output.text for output in cleared.outputs], ["frame 2\n"])

    def test_a_bar_and_a_curve_outlive_a_clear(self):
        (cell,) = execute(
            'bar, curve := display.NewProgress("work", 9), display.NewCurve("loss")\n'
            'for i := range 3 {\n\tbar.Add(1)\n\tcurve.Add("train", i, 1)\n\tdisplay.Clear(true)\n\tfmt.Println("frame", i)\n}'
        ).cells
        texts = [output.get("text") or output.data["text/plain"] for output in cell.outputs]
        self.assertEqual(len(texts), 3, texts)
        for part in ["frame 2", "3/9", "loss"]:
            self.assertIn(part, "".join(texts))

    def test_an_error_stops_the_notebook(self):
        with self.assertRaises(nbclient.exceptions.CellExecutionError) as caught:
            execute("x := 1", 'x = "text"', "x")
        self.assertEqual(caught.exception.ename, "CompileError")
        self.assertRegex(caught.exception.evalue, r"cell 2\D+1\D+5")

    def test_reading_input_does_not_hang(self):
        (cell,) = execute("var s string\n_, err := fmt.Scanln(&s)\nfmt.Println(err)").cells
        self.assertEqual(cell.outputs[0].text, "EOF\n")

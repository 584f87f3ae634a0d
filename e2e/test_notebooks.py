"""Runs each notebook in notebooks/ on the kernel, and holds it to what its text says.
Then builds it as a program, which must print the same.

To save new outputs: gox run --output NAME.ipynb NAME.ipynb
"""
import concurrent.futures
import glob
import http.client
import os
import random
import re
import shutil
import subprocess
import tempfile
import unittest
import unittest.mock

import huggingface_hub
import nbclient
import nbformat
from nbconvert import HTMLExporter
from support import LONG, ROOT, TIMEOUT, gox, install_kernel

FOLDER = os.path.join(ROOT, "notebooks")
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def text_of(cell):
    return "\n".join(o.get("text") or o.get("evalue") or o.data["text/plain"] for o in cell.outputs)


def figure(name, text):
    """Returns a figure of the memory line that ends a cell's text, in bytes."""
    number, unit = re.search(rf"{name} ([\d.]+) (\w+)", text.splitlines()[-1]).groups()
    return float(number) * UNITS[unit]


def kinds(cell):
    return {(o.output_type, *sorted(o.get("data", {}))) for o in cell.outputs}


def is_report(cell, output):
    """A program makes no prediction and no profile."""
    return cell.source.startswith(("%%fit", "%%profile")) and output.output_type == "display_data"


def results(text):
    """Returns the lines of some output, without memory's figures and timings."""
    text = re.sub(r"(?m)^(cpu:0 |leak found|no leak|in \d+ runs|freed \d|Go heap).*\n( .*\n)*", "", text.removesuffix("\n") + "\n")
    return [line for line in re.sub(r"pool \d+ bytes|· \d+:\d\d · .*", "", text).splitlines() if line]


class Notebooks(unittest.TestCase):
    def need(self, path):
        if not os.path.exists(path) and os.environ.get("CI") != "true":
            self.skipTest(f"{path} is absent")
        return path

    def execute(self, name, *files, program=True):
        """Returns the text of each code cell's outputs. The program's is left in self.printed."""
        install_kernel()
        path = os.path.join(FOLDER, name + ".ipynb")
        saved, fresh = nbformat.read(path, as_version=4), nbformat.read(path, as_version=4)
        nbformat.validate(saved)
        with tempfile.TemporaryDirectory() as work:
            for file in files:
                shutil.copy(self.need(file), work)
            nbclient.NotebookClient(fresh, timeout=5 * TIMEOUT, coalesce_streams=True, resources={"metadata": {"path": work}}).execute()
        pairs = [(old, new) for old, new in zip(saved.cells, fresh.cells) if new.cell_type == "code"]
        for count, (old, new) in enumerate(pairs, 1):
            self.assertEqual((old.execution_count, kinds(old)), (count, kinds(new)), f"the saved outputs are out of date for:\n{new.source}")
            self.assertEqual(("error",) in kinds(new), "raises-exception" in new.metadata.get("tags", []), new.source)
            self.assertNotIn("stderr", [o.get("name") for o in new.outputs], text_of(new))
        self.outputs = [output for _, new in pairs for output in new.outputs if not is_report(new, output)]
        if program:
            with self.start_program(name, *files) as process:
                self.printed, complaints = process.communicate(timeout=5 * TIMEOUT)
            self.assertEqual(process.returncode, 0, complaints)
            self.assert_same_results(self.printed)
            self.assertEqual(re.findall("out of memory on cpu:0: \\w+", complaints),
                             [re.search("out of memory on cpu:0: \\w+", o.evalue)[0] for o in self.outputs if o.output_type == "error"])
        return [text_of(new) for _, new in pairs]

    def start_program(self, name, *files, **env):
        work = self.enterContext(tempfile.TemporaryDirectory())
        for file in files:
            shutil.copy(file, work)
        subprocess.run([gox(), "build", os.path.join(FOLDER, name + ".ipynb")], cwd=work, check=True, timeout=15 * TIMEOUT)
        process = subprocess.Popen([os.path.join(work, name)], cwd=work, env=os.environ | env, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(process.kill)
        return process

    def assert_same_results(self, printed):
        """A bar or a curve has its place in a notebook from its start, and is printed at its end."""
        def lines(*types):
            return results("".join(o.get("text") or o.data["text/plain"] + "\n" for o in self.outputs if o.output_type in types))
        in_order, rest = lines("stream", "execute_result"), iter(results(printed))
        self.assertCountEqual(results(printed), in_order + lines("display_data"))
        self.assertTrue(all(line in rest for line in in_order), printed)

    def test_each_converts_and_passes_vet(self):
        with tempfile.TemporaryDirectory() as work:
            for path in glob.glob(os.path.join(FOLDER, "*.*")):
                folder = os.path.join(work, os.path.splitext(os.path.basename(path))[0])
                os.mkdir(folder)
                subprocess.run([gox(), "convert", path, os.path.join(folder, "main.go")], check=True, timeout=TIMEOUT)
            for command in ("go mod init programs", f"go work init . {ROOT}", "go vet ./..."):
                done = subprocess.run(command.split(maxsplit=4), check=False, cwd=work, capture_output=True, text=True, timeout=15 * TIMEOUT)
                self.assertEqual(done.returncode, 0, done.stderr)
            self.assertEqual(subprocess.check_output(["gofmt", "-l", work], text=True), "")

    def test_each_has_a_test(self):
        for path in glob.glob(os.path.join(FOLDER, "*.ipynb")):
            self.assertTrue(hasattr(self, "test_" + os.path.basename(path).removesuffix(".ipynb")), path)

    def test_pictures_survive_nbconvert(self):
        saved = nbformat.read(os.path.join(FOLDER, "tour.ipynb"), as_version=4)
        page, _ = HTMLExporter(template_name="basic").from_notebook_node(saved)
        self.assertGreaterEqual(page.count('src="data:image/'), 4)
        self.assertIn("a view of 16 B keeps 256 MiB", page)
        self.assertNotRegex(page, r"<script|src=\"http")

    def test_tour(self):
        cells = self.execute("tour")
        self.assertIn("a view of 16 B keeps 256 MiB", cells[6])
        self.assertLess(figure("pool", cells[7]), 2 << 20)
        self.assertIn("(+16.0 MiB)", cells[8])
        self.assertRegex(self.printed, r"live 257\.\d\d MiB.*\ncpu:0  returned \S+ MiB · pool 1\.")

    def test_deleted(self):
        cells = self.execute("deleted")
        self.assertIn("live 0 B (-954 MiB) · cached 954 MiB", cells[1])
        self.assertIn("new allocations from the system: 0", cells[3])
        self.assertIn("keeps 954 MiB", cells[4])
        self.assertLess(figure("pool", cells[5]), 1 << 20)
        self.assertRegex(self.printed, r"(?s)live 0.00 MiB · cached 953.*live 953.67 MiB.*returned 95.* pool 0.00 MiB")

    def test_out_of_memory(self):
        cells = self.execute("out_of_memory")
        self.assertRegex(cells[1], r"(?s)does not fit: peak 32\d MiB of 256 MiB.*what would fit:.*a batch of 4\d")
        self.assertEqual(figure("peak", cells[1]), figure("live", cells[0]))
        self.assertRegex(cells[2], r"out of memory on cpu:0: Conv2D .* in layer conv1")
        self.assertIn("bytes kept by five failures: 0\n", cells[3])
        self.assertIn("[64 1000]", cells[4])

        saved = int(re.search(r"\(model\) .* (\d+) MiB", cells[5])[1]) << 20
        self.assertGreater(figure("live", cells[5]) + saved, 256 << 20)
        self.assertRegex(cells[5], r"\nlayer1 .* 82\.7 MiB\n")
        step, _, cost = cells[6].rpartition("\n")
        self.assertIn("Grad dropped and recomputed", cost)
        self.assertLessEqual(figure("peak", step), 256 << 20)
        self.assertRegex(step, r"(?s)loss 6\.78\n.*line 4: scores := .*Conv2DWeightGrad.*live on cpu:0")

    def test_server(self):
        cells = self.execute("server", program=False)
        self.assertIn("noise 0.5", cells[1])
        self.assertEqual({figure("live", text) for text in cells}, {figure("live", cells[0])})
        self.assertGreater(figure("pool", cells[3]), 2 * figure("pool", cells[6]))
        self.assertIn("400 of 400 answered", cells[7])

        with self.start_program("server", SERVE_AT="127.0.0.1:0") as process:
            try:
                printed = ""
                while not (line := process.stdout.readline()).startswith("serving at"):
                    self.assertTrue(line, printed)
                    printed += line
                self.assert_same_results(printed)
                used = [self.load(process, line.split()[-1]) for _ in range(6)]
            finally:
                process.kill()
        # Each round makes about 190 MiB of images, which nothing frees by hand.
        self.assertLess(max(used[3:]), max(used[:3]) + (48 << 20), used)
        self.assertLess(max(used), 320 << 20, used)

    def load(self, process, address):
        """Sends 512 requests from 64 clients, and returns the server's resident bytes."""
        def client(seed):
            connection, sides = http.client.HTTPConnection(address, timeout=TIMEOUT), random.Random(seed)
            for _ in range(8):
                connection.request("GET", f"/?side={sides.randrange(64, 180)}")
                self.assertRegex(connection.getresponse().read(), rb"^noise 0\.[456]\n")
            connection.close()
        with concurrent.futures.ThreadPoolExecutor(64) as clients:
            list(clients.map(client, range(64)))
        with open(f"/proc/{process.pid}/status") as status:
            return int(re.search(r"VmRSS:\s*(\d+)", status.read())[1]) << 10

    def test_leak(self):
        cells = self.execute("leak")
        self.assertIn("held by exported", cells[2])
        self.assertIn("no leak in 20 runs", cells[4])
        leaking, cured = map(int, re.findall(r"tensors \+0 B per run, Go heap (\S+) B", self.printed))
        self.assertGreater(leaking, 130_000)
        self.assertLess(cured, 8_000)

    def test_rebind(self):
        cells = self.execute("rebind")
        self.assertIn("ex still holds its old value", cells[1])
        self.assertIn("live 588 KiB", cells[3])
        self.assertIn("pool 0.57 MiB", self.printed)

    def test_checkpoint(self):
        prefix = os.path.join(ROOT, "..", "shared", "data", "checkpoints", "det1")
        cells = self.execute("checkpoint", prefix + "-symbol.json", prefix + "-0001.params")
        self.assertIn("centred on row 12, column 32, with probability 1.00", cells[3])

    def test_onnx(self):
        cells = self.execute("onnx")
        self.assertIn("data float32[batch 1 height width]", cells[2])
        accuracy = {when: float(figure) for when, figure in re.findall(r"(\w+): ([\d.]+)%", f"{cells[2]} {cells[4]}")}
        self.assertGreater(min(accuracy["accuracy"], accuracy["after"]), 95)
        self.assertLess(accuracy["before"], 60)
        self.assertIn("the same results: true", cells[5])
        self.assertEqual(re.findall(r"changed: (\S+)", cells[5]), ["head.bias", "head.weight"])

    def assert_frees_nothing(self, name):
        with open(os.path.join(FOLDER, name + ".ipynb"), encoding="utf-8") as file:
            self.assertNotRegex(file.read(), r"Free\(|Collect\(|EmptyCache\(|SetLimit\(")

    def assert_level(self, printed, reports):
        """A program has only sweeps, so its pool is larger than the session's, but stops growing too."""
        pools = [int(pool) for pool in re.findall(r"pool (\d+) bytes", printed)]
        self.assertEqual(len(pools), reports)
        self.assertLessEqual(max(pools[1:]), 1.05 * pools[1], pools)

    def test_transformer(self):
        self.assert_frees_nothing("transformer")
        cells = self.execute("transformer", program=LONG)
        losses, pools = zip(*re.findall(r"loss ([\d.]+)  pool (\d+) bytes", cells[2]))
        self.assertEqual(len(losses), 6)
        self.assertGreater(float(losses[0]), 4)
        self.assertLess(float(losses[-1]), 0.27)
        self.assertEqual(set(pools[1:]), {pools[1]})  # the first step makes the optimiser's state
        if LONG:
            self.assert_level(self.printed, 6)
        correct, unseen = re.match(r"(\d+) of 200 are correct, and (\d+)", cells[4]).groups()
        self.assertGreaterEqual(int(correct), 160)
        self.assertGreaterEqual(int(unseen), 150)

    def test_classifier(self):
        self.need("/usr/share/datasets/fashion-mnist")
        self.assert_frees_nothing("classifier")
        epochs = re.findall(r"test accuracy ([\d.]+)%  pool (\d+) bytes", self.execute("classifier", program=LONG)[2])
        self.assertEqual(len(epochs), 3)
        self.assertGreaterEqual(float(epochs[-1][0]), 88)
        self.assertEqual([pool for _, pool in epochs], [epochs[0][1]] * 3)
        if LONG:
            self.assert_level(self.printed, 3)

    def need_model(self, name):
        """Returns the model's folder in the cache. Fetching it here keeps progress bars out of the outputs."""
        try:
            path = huggingface_hub.hf_hub_download(name, "config.json")
        except OSError as error:
            self.skipTest(f"{name} cannot be fetched: {error}")
        code = f'if _, err := hub.Fetch("{name}"); err != nil {{ panic(err) }}'
        subprocess.run([gox(), "-e", code], check=True, capture_output=True, timeout=5 * TIMEOUT)
        return os.path.dirname(os.path.dirname(os.path.dirname(path)))

    def test_chat(self):
        self.need_model(CHAT_MODEL)
        cells = self.execute("chat")
        self.assertIn("128 tokens: 257 MiB of weights, and 5.6 MiB of cache", cells[0])
        self.assertEqual([figure("live", text) for text in cells[1:4]], [257 << 20] * 3)
        self.assertRegex(cells[4], r"(?s)Paris.*Rome.*\(\+5\.62 MiB\)")
        self.assertIn("5.62 MiB  key-value cache", cells[5])
        self.assertIn("(-5.62 MiB)", cells[6])
        self.assertRegex(cells[7], r"(?s)Jupiter.*Jupiter.*\(\+136 MiB\)")
        self.assertEqual(figure("pool", cells[8]), 0)

    def test_chat_without_its_model(self):
        gpt2 = self.need_model("openai-community/gpt2")
        with tempfile.TemporaryDirectory() as cache, unittest.mock.patch.dict(os.environ, HF_HUB_CACHE=cache, HF_HUB_OFFLINE="1"):
            os.symlink(gpt2, os.path.join(cache, os.path.basename(gpt2)))
            cells = self.execute("chat", program=False)
        self.assertIn("cannot be fetched, so this uses gpt2", cells[0])
        self.assertIn("Paris", cells[4])

    def test_search(self):
        self.need_model("sentence-transformers/all-MiniLM-L6-v2")
        cells = self.execute("search")
        self.assertIn("meaning answers 7 and keywords answer 1", cells[3])
        self.assertLess(figure("peak", cells[5]) - figure("peak", cells[4]), 4 << 20)
        self.assertEqual((cells[6].count("bicycle got stolen"), cells[6].count("jacket is too small")), (3, 3))
        self.assertIn("(-750 KiB)", cells[6])

    def test_lora(self):
        self.need_model(CHAT_MODEL)
        cells = self.execute("lora")
        self.assertIn("0 of 4 are records", cells[1])
        self.assertIn("(+3.11 MiB)", cells[3])
        self.assertLess(figure("peak", cells[4]), 257 << 20)  # less than the weights alone, unquantised
        self.assertIn("4 of 4 are records", cells[5])
        self.assertIn("country: Hungary\ncapital: Budapest", cells[7])

"""Helpers for the end-to-end tests, which drive the gox binary named by $GOX.

    go build -o gox ./cmd/gox && GOX=$PWD/gox python -m unittest discover -s e2e
"""
import atexit
import dataclasses
import functools
import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest

from jupyter_client.manager import KernelManager

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

# Only a hang takes this long. Speed is measured in bench/, never here.
TIMEOUT = 60

# A test named test_long_... compiles a great deal. .ci/long runs those.
LONG = bool(os.environ.get("GOX_TEST_LONG"))
long = unittest.skipUnless(LONG, "set GOX_TEST_LONG=1")


def gox():
    """Returns the absolute path of the binary under test."""
    path = shutil.which(os.environ.get("GOX", ""))
    if not path:
        raise RuntimeError("set GOX to the path of a gox binary")
    return os.path.abspath(path)


@functools.cache
def install_kernel():
    """Installs the kernel under a temporary prefix, where Jupyter looks first."""
    prefix = tempfile.mkdtemp(prefix="gox-e2e-")
    atexit.register(shutil.rmtree, prefix, ignore_errors=True)
    subprocess.run([gox(), "install", "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
    os.environ["JUPYTER_PATH"] = os.path.join(prefix, "share", "jupyter")
    return prefix


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting until {what}")
        time.sleep(0.01)


def parent_id(message):
    return message["parent_header"].get("msg_id")


@dataclasses.dataclass
class Outcome:
    """A cell's reply, and its outputs as (type, content) in the order they came."""

    reply: dict
    outputs: list

    def of_type(self, kind):
        return [content for k, content in self.outputs if k == kind]

    def stream(self, name):
        return "".join(c["text"] for c in self.of_type("stream") if c["name"] == name)

    @property
    def stdout(self):
        return self.stream("stdout")

    @property
    def stderr(self):
        return self.stream("stderr")

    @property
    def result(self):
        results = self.of_type("execute_result")
        return results[0]["data"]["text/plain"] if results else None


class Kernel:
    """A kernel that runs in a folder of its own, and one client."""

    def __init__(self, transport="tcp"):
        install_kernel()
        self.folder = os.path.realpath(tempfile.mkdtemp(prefix="gox-"))
        self.manager = KernelManager(kernel_name="gox", transport=transport)
        if transport == "ipc":
            self.manager.ip = os.path.join(self.folder, "k")
        self._log = open(os.path.join(self.folder, "kernel.log"), "a+")
        self.manager.start_kernel(cwd=self.folder, stderr=self._log)
        self.client = self.manager.client()
        self.client.allow_stdin = False  # as nbclient has it, so that outputs do not depend on how long a cell takes
        self.client.start_channels()
        self.wait_for_ready()

    def wait_for_ready(self):
        self.client.wait_for_ready(timeout=TIMEOUT)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel()
        self._log.close()
        shutil.rmtree(self.folder)

    @property
    def process(self):
        return self.manager.provisioner.process

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def reply(self, msg_id, channel="shell"):
        """Returns the content of the reply to a request."""
        while True:
            message = getattr(self.client, f"get_{channel}_msg")(timeout=TIMEOUT)
            if parent_id(message) == msg_id:
                return message["content"]

    def send(self, kind, content=None, channel="shell"):
        message = self.client.session.msg(kind, content or {})
        getattr(self.client, f"{channel}_channel").send(message)
        return message["header"]["msg_id"]

    def request(self, kind, content=None, channel="shell"):
        return self.reply(self.send(kind, content, channel), channel)

    def published(self, msg_id):
        """Yields a request's outputs until its idle status."""
        while True:
            message = self.client.get_iopub_msg(timeout=TIMEOUT)
            kind, content = message["msg_type"], message["content"]
            if parent_id(message) != msg_id or kind == "execute_input":
                continue
            if kind != "status":
                yield kind, content
            elif content["execution_state"] == "idle":
                return

    def await_text(self, text):
        """Reads IOPub until some cell has printed text, and returns that cell's msg_id."""
        seen = ""
        while text not in seen:
            message = self.client.get_iopub_msg(timeout=TIMEOUT)
            if message["msg_type"] == "error":
                raise AssertionError(f"waiting for {text!r}, got {message['content']}")
            if message["msg_type"] == "stream":
                seen += message["content"]["text"]
        return parent_id(message)

    def finish(self, msg_id):
        outputs = list(self.published(msg_id))
        return Outcome(self.reply(msg_id), outputs)

    def execute(self, code, **options):
        return self.finish(self.client.execute(code, **options))

    def run(self, code, **options):
        """Executes a cell that must succeed."""
        outcome = self.execute(code, **options)
        if outcome.reply["status"] != "ok":
            raise AssertionError(f"{code!r} failed: {outcome.reply}")
        return outcome

    def go_heap(self):
        self.run("%gc")
        return json.loads(self.run("%mem --json").stdout)["go_heap"]


class KernelTestCase(unittest.TestCase):
    """Gives each test a fresh kernel, as self.kernel."""

    transport = "tcp"

    def setUp(self):
        self.kernel = Kernel(self.transport)
        self.addCleanup(self.kernel.close)

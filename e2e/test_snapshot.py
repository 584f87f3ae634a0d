"""%mem snapshot, read by PyTorch's own torch.cuda._memory_viz."""
import json
import os
import pickle
import pickletools
import subprocess
import sys
import tempfile
import unittest

from torch.cuda import _memory_viz

from support import TIMEOUT, gox

SCRIPT = """\
big := tensor.Ones(32 << 18); a := 1
small := map[string]*tensor.Tensor{"é": tensor.Ones(25)}
tensor.Ones(5 << 18).Free()
%mem pool cpu:1 round
other := tensor.On(storage.CPU(1)).Ones(3 << 18)
%mem limit 64MiB
_ = tensor.Try(func() { tensor.Ones(100 << 18) })
%mem snapshot "with space.pickle"
%mem --json
"""


class Snapshot(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        output = subprocess.run(
            [gox(), "-e", SCRIPT], cwd=folder, check=True, capture_output=True, encoding="utf-8", timeout=TIMEOUT
        ).stdout
        cls.devices = json.loads(output.splitlines()[-1])["devices"]
        cls.path = os.path.join(folder, "with space.pickle")
        with open(cls.path, "rb") as file:
            cls.raw = file.read()
        cls.snapshot = pickle.loads(cls.raw)

    def test_it_holds_only_plain_data(self):
        opcodes = {opcode.name for opcode, _, _ in pickletools.genops(self.raw)}
        plain = {"PROTO", "EMPTY_DICT", "EMPTY_LIST", "MARK", "SETITEMS", "APPENDS", "BINUNICODE", "LONG1", "STOP"}
        self.assertEqual(opcodes, plain)

    def test_segments_match_the_ledger(self):
        self.assertEqual(len(self.devices), 2)
        for index, device in enumerate(self.devices):
            segments = [s for s in self.snapshot["segments"] if s["device"] == index]
            blocks = [b for s in segments for b in s["blocks"]]
            self.assertEqual(sum(s["total_size"] for s in segments), device["pool"])
            self.assertEqual(sum(b["requested_size"] for b in blocks), device["live"])
            self.assertEqual(sum(b["size"] for b in blocks if b["state"] == "inactive"), device["cached"])

    def test_stats_from_the_command_line(self):
        command = [sys.executable, "-m", "torch.cuda._memory_viz", "stats", self.path]
        stats = subprocess.run(command, check=True, capture_output=True, text=True, timeout=TIMEOUT).stdout
        self.assertIn("total_allocated: 35.0MiB", stats)

    def test_the_flame_graph_names_variables_and_lines(self):
        stacks = _memory_viz.memory(self.snapshot, format_flamegraph=str).splitlines()
        self.assertIn("stream_0;active_allocated;variable:0:big;cell 1:1:big := tensor.Ones(32 << 18), a := 1 33554432", stacks)
        self.assertTrue(any("variable:0:small;cell 1:2:" in s and '"é"' in s and s.endswith(" 100") for s in stacks), stacks)

    def test_the_trace_replays_to_what_is_live(self):
        for device, events in zip(self.devices, self.snapshot["device_traces"], strict=True):
            total = lambda action: sum(e["size"] for e in events if e["action"] == action)
            self.assertEqual(total("alloc") - total("free_completed"), device["live"])
            self.assertEqual(total("segment_alloc") - total("segment_free"), device["pool"])
        self.assertIn("raise OutOfMemoryError # 100.0MiB requested", _memory_viz.trace(self.snapshot))

"""Clients that stall, reconnect or send nonsense cost only themselves."""
import os
import socket
import struct

import psutil
import zmq
from jupyter_client.session import Session

import support

GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\x00")
READY = b"\x05READY\x0bSocket-Type\x00\x00\x00\x06DEALER"
HANDSHAKE = GREETING + bytes([4, len(READY)]) + READY
SIZE_LIMIT = 64 << 20


class Sockets(support.KernelTestCase):
    def setUp(self):
        super().setUp()
        self.info = self.kernel.manager.get_connection_info()
        self.session = Session(key=self.info["key"])
        self.context = zmq.Context()
        self.addCleanup(self.context.destroy, linger=0)
        self.kernel.run("runs := 0")

    def connect(self, kind, channel, **options):
        sock = self.context.socket(kind)
        self.addCleanup(sock.close, linger=0)
        for name, value in {"rcvtimeo": support.TIMEOUT * 1000, **options}.items():
            setattr(sock, name, value)
        sock.connect(f"tcp://{self.info['ip']}:{self.info[channel + '_port']}")
        return sock

    def connect_raw(self, channel):
        address = (self.info["ip"], self.info[channel + "_port"])
        return self.enterContext(socket.create_connection(address, timeout=support.TIMEOUT))

    def cell(self, code, session=None):
        session = session or self.session
        return session.serialize(session.msg("execute_request", {"code": code}))

    def receive(self, sock):
        _, frames = self.session.feed_identities(sock.recv_multipart())
        return self.session.deserialize(frames)

    def assert_served(self, dealer):
        request = self.session.send(dealer, "kernel_info_request", {})
        self.assertEqual(support.parent_id(self.receive(dealer)), request["header"]["msg_id"])

    def test_a_stalled_subscriber_holds_up_nobody(self):
        stalled = self.connect(zmq.SUB, "iopub", rcvhwm=1, rcvbuf=4096, subscribe=b"")
        self.assertEqual(self.receive(stalled)["msg_type"], "iopub_welcome")
        process = psutil.Process(self.kernel.process.pid)
        before = process.memory_info().rss
        # JSON spends six bytes on each of these characters: 200 MB on the wire.
        outcome = self.kernel.run('line := strings.Repeat("\\x01", 1<<20)\nfor range 32 { fmt.Print(line) }')
        self.assertEqual(len(outcome.stdout), 32 << 20)
        self.assertLess(process.memory_info().rss - before, 150 << 20)

        while (message := self.receive(stalled))["content"].get("execution_state") != "idle":
            last = message
        self.assertIn("output is missing here", last["content"]["text"])

    def test_endless_output_with_no_subscriber(self):
        self.kernel.client.iopub_channel.socket.unsubscribe(b"")
        self.kernel.reply(self.kernel.client.execute('for range 4096 { fmt.Print(strings.Repeat("x", 1024)) }'))
        msg_id = self.kernel.client.execute('os.Mkdir("started", 0o755)\nfor { fmt.Println("endless") }')
        support.wait_until(lambda: os.path.exists(self.kernel.folder + "/started"), "the cell starts")
        self.kernel.manager.interrupt_kernel()
        self.assertEqual(self.kernel.reply(msg_id)["ename"], "Interrupted")

    def test_a_client_that_reconnects_keeps_its_identity(self):
        self.kernel.run("release := func() bool { _, err := os.Stat(\"go\"); return err == nil }")
        first = self.connect(zmq.DEALER, "shell", identity=b"same")
        first.send_multipart(self.cell('fmt.Print("waiting")\nfor !release() { time.Sleep(time.Millisecond) }'))
        self.kernel.await_text("waiting")
        first.close(linger=0)
        second = self.connect(zmq.DEALER, "shell", identity=b"same", immediate=1)
        second.send_multipart(self.cell("runs++"))
        open(self.kernel.folder + "/go", "w").close()
        while self.receive(second)["content"]["execution_count"] != 4:
            pass
        self.assert_served(self.connect(zmq.DEALER, "shell", identity=b"same"))
        self.assert_served(second)

    def test_silent_connections_block_no_new_client(self):
        for channel in ("shell", "control", "stdin", "iopub", "hb"):
            self.connect_raw(channel)
            self.connect_raw(channel).sendall(GREETING[:20])
        # Well short of the kernel's 30 s for a handshake, which must not be what frees us.
        soon = {"rcvtimeo": 20_000}
        self.assert_served(self.connect(zmq.DEALER, "shell", **soon))
        self.assert_served(self.connect(zmq.DEALER, "control", **soon))
        self.assertEqual(self.receive(self.connect(zmq.SUB, "iopub", subscribe=b"", **soon))["msg_type"], "iopub_welcome")

    def test_pings_are_not_messages(self):
        dealer = self.connect(zmq.DEALER, "shell", heartbeat_ivl=10, heartbeat_timeout=20_000)
        dealer.send_multipart(self.cell("time.Sleep(300 * time.Millisecond)"))
        self.assertEqual(self.receive(dealer)["content"]["status"], "ok")
        self.assertEqual(self.kernel.log(), "")

    def test_forged_and_replayed_cells_do_not_run(self):
        shell, control = self.connect(zmq.DEALER, "shell"), self.connect(zmq.DEALER, "control")
        genuine = self.cell("runs++")
        shell.send_multipart(genuine)
        self.receive(shell)
        for dealer in (shell, control):
            for frames in (genuine, self.cell("runs++", Session(key=b"wrong")), self.cell("runs++", Session(key=b""))):
                dealer.send_multipart(frames)
            self.assert_served(dealer)
        self.assertEqual(self.kernel.run("runs").result, "1")

    def test_malformed_and_oversize_messages_cost_one_connection(self):
        for name, data in {
            "not ZMTP": b"GET / HTTP/1.1\r\n" * 4,
            "not Jupyter": HANDSHAKE + b"\x00\x05hello",
            "huge handshake": GREETING + b"\x06" + struct.pack(">Q", 1 << 40),
            "huge frame": HANDSHAKE + b"\x02" + struct.pack(">Q", 1 << 40),
            "just past the limit": HANDSHAKE + b"\x02" + struct.pack(">Q", SIZE_LIMIT + 1),
            "too many frames": HANDSHAKE + b"\x01\x00" * 1025,
        }.items():
            with self.subTest(name):
                raw = self.connect_raw("shell")
                raw.sendall(data)
                try:
                    while raw.recv(4096):
                        pass
                except ConnectionResetError:
                    pass
                self.kernel.run("runs++")
        self.assertIn(f"a frame of {SIZE_LIMIT + 1} bytes", self.kernel.log())

    def test_a_message_just_within_the_limit_is_served(self):
        dealer = self.connect(zmq.DEALER, "shell")
        frames = self.cell("runs++")
        dealer.send_multipart([*frames, bytes(SIZE_LIMIT - sum(map(len, frames)))])
        self.assertEqual(self.receive(dealer)["content"]["status"], "ok")

"""The memory line of a cell that is still running."""
import os
import tempfile

from support import KernelTestCase

WAIT = 'for _, err := os.Stat("%s"); err != nil; _, err = os.Stat("%s") { time.Sleep(time.Millisecond) }'


class Watched(KernelTestCase):
    def run_until_seen(self, before, after):
        """Returns the outputs, as (type, text, display id), of a cell that waits until its line has been updated."""
        signal = os.path.join(self.enterContext(tempfile.TemporaryDirectory()), "seen")
        msg_id = self.kernel.client.execute(f"{before}\n{WAIT % (signal, signal)}\n{after}", allow_stdin=True)
        outputs = []
        for kind, content in self.kernel.published(msg_id):
            text = content.get("text") or content["data"]["text/plain"]
            outputs.append((kind, text, content.get("transient", {}).get("display_id")))
            if kind == "update_display_data":
                open(signal, "w").close()
        self.assertEqual(self.kernel.reply(msg_id)["status"], "ok")
        return outputs

    def test_it_becomes_the_last_line(self):
        first, *updates = self.run_until_seen("tensor.Ones(2 << 20).Free(); x := tensor.Ones(1 << 18)", "x = nil")
        self.assertEqual(first[0], "display_data")
        self.assertRegex(first[1], r"live 1.00 MiB \(\+1.00 MiB\).* peak 8.00 MiB")
        self.assertEqual({(kind, id) for kind, _, id in updates}, {("update_display_data", first[2])})
        self.assertRegex(updates[-1][1], "live 0 B ·")

    def test_it_gives_way_to_later_output(self):
        first, *_, printed, emptied, last = self.run_until_seen("x := tensor.Ones(1 << 18)", 'fmt.Println("later")')
        self.assertEqual((printed[1], emptied), ("later\n", ("update_display_data", "", first[2])))
        self.assertEqual((last[0], last[2]), ("display_data", None))
        self.assertRegex(last[1], r"live 1.00 MiB \(\+1.00 MiB\)")

    def test_it_stays_out_of_an_unfinished_line_and_an_unwatched_run(self):
        for allow_stdin, start in [(True, "a"), (False, "a\\n")]:
            outcome = self.kernel.run(f'fmt.Print("{start}"); x := tensor.Ones(9); time.Sleep(1200 * time.Millisecond); fmt.Println("b")', allow_stdin=allow_stdin)
            self.assertEqual([kind for kind, _ in outcome.outputs], ["stream", "stream", "display_data"])

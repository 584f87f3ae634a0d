"""Each kind of request and output, as jupyter_client sees it."""
import base64
import os
import socket

import psutil

import support


class Output(support.KernelTestCase):
    def test_everything_that_prints_is_captured(self):
        for code, stdout, stderr in [
            ('println("builtin")', "", "builtin\n"),
            ('log.SetFlags(0); log.Print("logged")', "", "logged\n"),
            ('_, _ = syscall.Write(1, []byte("one")); _, _ = syscall.Write(2, []byte("two"))', "one", "two"),
            ('c := exec.Command("echo", "child"); c.Stdout = os.Stdout; c.Run()', "child\n", ""),
            ("!echo out; echo err >&2", "out\n", "err\n"),
            (r'fmt.Print("\xff|\x00|\xe2")', "\ufffd|\x00|\ufffd", ""),
        ]:
            with self.subTest(code):
                outcome = self.kernel.run(code)
                self.assertEqual((outcome.stdout, outcome.stderr), (stdout, stderr))
        self.assertEqual(self.kernel.log(), "")

    def test_100000_lines_arrive_in_order_before_idle(self):
        outcome = self.kernel.run('for i := range 100_000 { fmt.Println("é€😀", i) }')
        self.assertEqual(outcome.stdout.splitlines(), [f"é€😀 {i}" for i in range(100_000)])
        self.assertLess(len(outcome.outputs), 3000, "Jupyter's server would drop some")

    def test_text_comes_before_what_follows_it(self):
        outcome = self.kernel.run(
            'for i := range 50 { fmt.Print(i); display.Show(i); fmt.Print(i); display.Clear(true) }\nfmt.Print("last")\n1 + 1'
        )
        self.assertEqual(
            [kind for kind, _ in outcome.outputs],
            ["stream", "display_data", "stream", "clear_output"] * 50 + ["stream", "execute_result"],
        )
        failed = self.kernel.execute('fmt.Print("before"); panic("boom")')
        self.assertEqual([kind for kind, _ in failed.outputs], ["stream", "error"])

    def test_an_image_is_base64(self):
        outcome = self.kernel.run(
            "var file bytes.Buffer\npng.Encode(&file, image.NewGray(image.Rect(0, 0, 2, 2)))\nDisplay(display.PNG(file.Bytes()))"
        )
        (shown,) = outcome.of_type("display_data")
        self.assertEqual(base64.b64decode(shown["data"]["image/png"])[:4], b"\x89PNG")

    def test_an_update_names_its_display(self):
        outcome = self.kernel.run('display.Update("n", 1); display.Update("n", 2)')
        (first_kind, first), (second_kind, second) = outcome.outputs
        self.assertEqual((first_kind, second_kind), ("display_data", "update_display_data"))
        self.assertEqual(first["transient"]["display_id"], second["transient"]["display_id"])
        self.assertEqual(second["data"]["text/plain"], "2")

    def test_background_output_goes_to_the_latest_visible_cell(self):
        self.kernel.run('go func() {\n\tfor _, err := os.Stat("go"); err != nil; _, err = os.Stat("go") {\n\t\ttime.Sleep(time.Millisecond)\n\t}\n\tfmt.Print("late")\n}()')
        latest = self.kernel.client.execute("1")
        self.kernel.run("2", silent=True)
        open(os.path.join(self.kernel.folder, "go"), "w").close()
        self.assertEqual(self.kernel.await_text("late"), latest)


class Input(support.KernelTestCase):
    def answer(self, code, *lines):
        msg_id = self.kernel.client.execute(code, allow_stdin=True)
        for line in lines:
            self.kernel.reply(msg_id, "stdin")
            self.kernel.client.input(line)
        outcome = self.kernel.finish(msg_id)
        self.assertFalse(self.kernel.client.stdin_channel.msg_ready(), "there was a prompt too many")
        return outcome

    def test_each_way_of_reading(self):
        self.assertEqual(self.answer("time.Sleep(100 * time.Millisecond)").reply["status"], "ok")
        self.assertEqual(self.answer("var a, b int\nfmt.Scanln(&a, &b)\ntime.Sleep(100 * time.Millisecond)\na * b", "6 7").result, "42")
        self.answer("in := bufio.NewReader(os.Stdin)")
        self.assertEqual(self.answer("line, _ := in.ReadString('\\n')\nfmt.Print(line)", "Zoë 😀").stdout, "Zoë 😀\n")
        self.assertEqual(self.answer("all, _ := io.ReadAll(os.Stdin)\nfmt.Print(string(all))", "a", "", "b", "\x04").stdout, "a\n\nb\n")

    def test_the_question_comes_before_the_prompt(self):
        self.kernel.client.execute('fmt.Print("Name? ")\nvar name string\nfmt.Scanln(&name)')
        prompt = self.kernel.client.get_stdin_msg(timeout=support.TIMEOUT)
        while (question := self.kernel.client.get_iopub_msg(timeout=support.TIMEOUT))["msg_type"] != "stream":
            pass
        self.assertEqual(question["content"]["text"], "Name? ")
        self.assertLessEqual(question["header"]["date"], prompt["header"]["date"])

    def test_without_allow_stdin_input_is_empty(self):
        self.assertEqual(self.kernel.run("all, _ := io.ReadAll(os.Stdin)\nlen(all)", allow_stdin=False).result, "0")

    def test_an_interrupt_ends_a_read_and_the_next_cell_reads(self):
        self.kernel.run("var n int")
        for code in ["fmt.Scanln(&n)", 'fmt.Scanln(&n)\nfmt.Print("went on")']:
            with self.subTest(code):
                msg_id = self.kernel.client.execute(code)
                self.kernel.reply(msg_id, "stdin")
                self.kernel.manager.interrupt_kernel()
                outcome = self.kernel.finish(msg_id)
                self.assertEqual((outcome.reply.get("ename"), outcome.stdout), ("Interrupted", ""))
                self.assertEqual(self.answer("fmt.Scanln(&n)\nn", "5").result, "5")

    def test_a_shell_command_that_reads_does_not_hang(self):
        self.assertEqual(self.answer("!cat; echo done").stdout, "done\n")


class Requests(support.KernelTestCase):
    def complete(self, code, cursor=None):
        return self.kernel.reply(self.kernel.client.complete(code, cursor))

    def test_completion(self):
        self.kernel.run("type point struct{ Across, Down int }\nfunc (point) Norm() float64 { return 0 }\nπoint := point{}")
        for code, text, kind in [
            ("πoi", "πoint", "variable"),
            ("πoint.Ac", "Across", "field"),
            ("πoint.No", "Norm", "method"),
            ("strco", "strconv", "module"),
            ("tensor.One", "Ones", "function"),
            ("%who", "%whos", "magic"),
            ("%mem ti", "timeline", "keyword"),
            ("%device cp", "cpu:0", "keyword"),
        ]:
            with self.subTest(code):
                typed = self.complete(code)["metadata"]["_jupyter_types_experimental"]
                self.assertIn((text, kind), [(match["text"], match["type"]) for match in typed])
        before, after = 'fmt.Println("😀é", πoint.Do', ")"
        reply = self.complete(before + after, len(before))
        code = before + after
        self.assertEqual(code[: reply["cursor_start"]] + reply["matches"][0] + code[reply["cursor_end"] :], before + "wn)")

    def test_inspection_and_the_pager_give_signature_and_doc(self):
        self.kernel.run("// Twice doubles a number.\nfunc Twice(n int) int { return 2 * n }")
        for name, signature, doc in [
            ("Twice", "Twice(n int) int", "doubles a number"),
            ("strings.Repeat", "Repeat(s string, count int) string", "copies of the string"),
        ]:
            code = f'_ = "😀"; {name}'
            inspected = self.kernel.reply(self.kernel.client.inspect(code, len(code) - 1))["data"]["text/plain"]
            paged = self.kernel.run(name + "?").reply["payload"][0]["data"]["text/plain"]
            for text in (inspected, paged):
                self.assertIn(signature, text)
                self.assertIn(doc, text)
        self.assertFalse(self.kernel.reply(self.kernel.client.inspect("nothing"))["found"])

    def test_counts_history_and_user_expressions(self):
        self.assertEqual(self.kernel.run("x := 20").reply["execution_count"], 1)
        quiet = self.kernel.run("x++\nx", silent=True, user_expressions={"good": "x * 2", "bad": "y"})
        self.assertEqual((quiet.reply["execution_count"], quiet.outputs), (1, []))
        expressions = quiet.reply["user_expressions"]
        self.assertEqual(expressions["good"]["data"]["text/plain"], "42")
        self.assertEqual((expressions["bad"]["status"], expressions["bad"]["ename"]), ("error", "CompileError"))
        self.assertEqual(self.kernel.run("", silent=True, user_expressions={"noisy": "fmt.Print(x)"}).stdout, "21")
        self.assertEqual(self.kernel.execute("y").reply["execution_count"], 2)
        self.assertEqual(self.kernel.run("x", store_history=False).result, "21")
        history = self.kernel.reply(self.kernel.client.history(hist_access_type="tail", n=10))["history"]
        self.assertEqual(history, [[1, 1, "x := 20"], [1, 2, "y"]])

    def test_cells_queued_behind_an_error_are_aborted(self):
        self.kernel.run("n := 0")
        for stop_on_error, status, n in [(True, "aborted", "0"), (False, "ok", "3")]:
            failing = self.kernel.client.execute('time.Sleep(300 * time.Millisecond); panic("boom")', stop_on_error=stop_on_error)
            queued = [self.kernel.client.execute("n++") for _ in range(3)]
            self.assertEqual([self.kernel.reply(msg_id)["status"] for msg_id in [failing, *queued]], ["error"] + [status] * 3)
            self.assertEqual(self.kernel.run("n").result, n)

    def test_comms(self):
        opened = self.kernel.send("comm_open", {"comm_id": "c1", "target_name": "jupyter.widget", "data": {}})
        self.assertEqual(list(self.kernel.published(opened)), [("comm_close", {"comm_id": "c1", "data": {}})])
        self.assertEqual(list(self.kernel.published(self.kernel.send("comm_msg", {"comm_id": "c1", "data": {}}))), [])
        self.assertEqual(self.kernel.reply(self.kernel.client.comm_info()), {"status": "ok", "comms": {}})

    def test_control_and_heartbeat_answer_while_a_cell_runs(self):
        self.kernel.client.execute('x := tensor.Ones(64, 1024, 1024)\nfmt.Print("busy")\ntime.Sleep(time.Hour)')
        self.kernel.await_text("busy")
        self.assertEqual(self.kernel.request("kernel_info_request", channel="control")["implementation"], "gox")
        usage = self.kernel.request("usage_request", channel="control")
        self.assertEqual((usage["hostname"], usage["pid"]), (socket.gethostname(), self.kernel.process.pid))
        self.assertAlmostEqual(usage["kernel_memory"] / psutil.Process(usage["pid"]).memory_info().rss, 1, delta=0.1)
        self.assertEqual(usage["host_virtual_memory"]["total"], psutil.virtual_memory().total)
        self.assertLessEqual({"kernel_cpu", "cpu_count", "host_cpu_percent"}, usage.keys())
        with self.kernel.manager.connect_hb() as heart:
            heart.rcvtimeo = support.TIMEOUT * 1000
            heart.send(b"ping")
            self.assertEqual(heart.recv(), b"ping")


class RequestsOverIPC(Requests):
    transport = "ipc"

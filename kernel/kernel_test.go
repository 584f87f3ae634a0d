package kernel

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/go-zeromq/zmq4"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/shell/bundle"
	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/kernel/internal/wire"
)

func TestOutputKeepsItsOrder(t *testing.T) {
	c := startKernel(t)
	reply, outputs := c.execute("print a\nupdates 2\nwarn b\nclear\nprint c\nresult 7\nmemory cpu:0\npage help")
	c.equal(outputs, `["stdout a", "display_data 0", "update_display_data 1", "stderr b", "clear_output",
		"stdout c", "execute_result 7", "display_data cpu:0"]`)
	c.equal(reply, `{"status": "ok", "execution_count": 1, "user_expressions": {},
		"payload": [{"source": "page", "start": 0, "data": {"text/plain": "help"}}]}`)

	reply, outputs = c.execute("print a\npage help\nmemory cpu:0\nfail boom")
	c.equal(outputs, `["stdout a", "stdout help", "error", "display_data cpu:0"]`)
	c.equal(reply, `{"status": "error", "execution_count": 2, "ename": "Panic", "evalue": "boom",
		"traceback": ["\u001b[31mPanic\u001b[0m: boom", "cell 1:1"]}`)

	_, outputs = c.execute("unencodable")
	c.equal(outputs, `["stderr gox: cannot display application/json: json: unsupported value: NaN\n", "display_data rest"]`)
}

func TestManyLinesArriveBatchedAndInOrder(t *testing.T) {
	c := startKernel(t)
	_, outputs := c.execute("lines 100000")
	var want strings.Builder
	for i := range 100000 {
		fmt.Fprintln(&want, i)
	}
	if got := strings.ReplaceAll(strings.Join(outputs, ""), "stdout ", ""); got != want.String() || len(outputs) > 2000 {
		t.Errorf("got %d bytes in %d messages, want %d in few", len(got), len(outputs), want.Len())
	}
}

func TestAFloodOfUpdatesEndsWithTheLast(t *testing.T) {
	c := startKernel(t)
	_, outputs := c.execute("updates 30000\nresult done")
	c.equal(outputs[len(outputs)-2:], `["update_display_data 29999", "execute_result done"]`)
	if len(outputs) > 15000 {
		t.Errorf("%d updates were sent, want most of them skipped", len(outputs))
	}
}

func TestSilentAndUnstoredCellsStayOutOfHistory(t *testing.T) {
	c := startKernel(t)
	c.execute("one")
	reply, _ := c.execute("quiet", `"silent": true`, `"user_expressions": {"good": "x", "bad": ""}`)
	c.equal(reply["execution_count"], "1")
	c.equal(reply["user_expressions"], `{"good": {"status": "ok", "data": {"text/plain": "x"}, "metadata": {}},
		"bad": {"status": "error", "ename": "CompileError", "evalue": "empty", "traceback": ["\u001b[31mCompileError\u001b[0m: empty"]}}`)
	_, outputs := c.execute("result shown", `"store_history": false`)
	c.equal(outputs, `["execute_result shown"]`)
	c.equal(c.request(c.shell, "history_request", `{"hist_access_type": "tail", "n": 9, "output": true}`)["history"], `[[1, 1, ["one", null]]]`)
}

func TestQueuedCellsAreAbortedAfterAnError(t *testing.T) {
	c := startKernel(t)
	for option, want := range map[string]string{`"stop_on_error": true`: `"aborted"`, `"stop_on_error": false`: `"ok"`} {
		first := c.submit("print started\nwait", option)
		second, other := c.submit(""), c.send(c.shell, "comm_info_request", "{}")
		c.awaitStream()
		c.equal(c.request(c.control, "interrupt_request", "{}"), `{"status": "ok"}`)
		c.equal(c.reply(c.shell, first)["ename"], `"Interrupted"`)
		third := c.submit("")
		c.equal(c.reply(c.shell, second)["status"], want)
		c.equal(c.reply(c.shell, other), `{"status": "ok", "comms": {}}`)
		c.equal(c.reply(c.shell, third)["status"], `"ok"`)
	}
}

func TestAnInterruptOnTheShellDoesNotWaitForTheCell(t *testing.T) {
	c := startKernel(t)
	interrupt := func(cell string) {
		t.Helper()
		id, replies := c.send(c.shell, "interrupt_request", "{}"), map[string]object{}
		for range 2 {
			m := c.receive(c.shell)
			replies[wire.ID(m.Parent)] = m.content
		}
		c.equal(replies[id], `{"status": "ok"}`)
		c.equal(replies[cell]["ename"], `"Interrupted"`)
	}
	cell := c.submit("print started\nwait")
	c.awaitStream()
	interrupt(cell)

	// The interrupt overtakes a cell that is still queued.
	for range 50 {
		interrupt(c.submit("wait", `"stop_on_error": false`))
	}

	c.request(c.shell, "interrupt_request", "{}")
	reply, _ := c.execute("")
	c.equal(reply["status"], `"ok"`)
}

func TestASignalStopsEndlessOutput(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGINT to send")
	}
	c := startKernel(t)
	c.execute("resetsignals")
	id := c.submit("lines 1000000000000")
	c.awaitStream()
	c.equal(c.request(c.control, "kernel_info_request", "{}")["implementation_version"], `"v-test"`)
	check(c.process.Process.Signal(os.Interrupt))
	c.outputs(id)
	c.equal(c.reply(c.shell, id)["ename"], `"Interrupted"`)
	_, outputs := c.execute("print next")
	c.equal(outputs, `["stdout next"]`)
}

func TestStandardInput(t *testing.T) {
	c := startKernel(t)
	reply, _ := c.execute("read")
	c.equal(reply["evalue"], `"EOF"`)

	id := c.submit("read", `"allow_stdin": true`)
	stale := c.receive(c.stdin)
	c.request(c.control, "interrupt_request", "{}")
	c.equal(c.reply(c.shell, id)["ename"], `"Interrupted"`)

	id = c.submit("print name?\nread\nread", `"allow_stdin": true`)
	c.equal(c.reply(c.stdin, id), `{"prompt": "", "password": false}`)
	late, _ := c.codec.Encode(wire.Message{Type: "input_reply", Parent: stale.Header, Content: []byte(`{"value": "late"}`)})
	check(c.stdin.SendMsg(zmq4.NewMsgFrom(late...)))
	c.send(c.stdin, "input_reply", `{"value": "Zoë"}`)
	c.reply(c.stdin, id)
	c.send(c.stdin, "input_reply", `{"value": "\u0004"}`)
	c.equal(c.outputs(id), `["stdout name?", "stdout Zoë", "error"]`)
	c.equal(c.reply(c.shell, id)["evalue"], `"EOF"`)
}

func TestCursorsCountCodePoints(t *testing.T) {
	c := startKernel(t)
	c.equal(c.request(c.shell, "complete_request", `{"code": "😀é πx", "cursor_pos": 4}`), `{"status": "ok",
		"matches": ["ππ"], "cursor_start": 3, "cursor_end": 4, "metadata": {"_jupyter_types_experimental":
		[{"start": 3, "end": 4, "text": "ππ", "type": "variable", "signature": "int"}]}}`)
	for cursor, want := range map[int]string{-5: "1", 1: "😀1", 99: "😀é1"} {
		reply := c.request(c.shell, "inspect_request", fmt.Sprintf(`{"code": "😀é", "cursor_pos": %d, "detail_level": 1}`, cursor))
		c.equal(reply["data"], `{"text/plain": "`+want+`"}`)
	}
	c.equal(c.request(c.shell, "inspect_request", "{}"), `{"status": "ok", "found": false, "data": {}, "metadata": {}}`)
	c.equal(c.request(c.shell, "is_complete_request", `{"code": "incomplete"}`), `{"status": "incomplete", "indent": "\t"}`)
	c.equal(c.request(c.shell, "is_complete_request", `{"code": "invalid"}`), `{"status": "invalid"}`)
}

func TestBadRequestsGetAnErrorAndTheKernelGoesOn(t *testing.T) {
	c := startKernel(t)
	for _, bad := range [][3]string{
		{"execute_request", `{"code": 7}`, "invalid execute_request"},
		{"shutdown_request", `{"restart": "yes"}`, "invalid shutdown_request"},
		{"debug_request", "{}", `unsupported message type "debug_request"`},
		{"inspect_request", `{"code": "panic"}`, "internal error in inspect_request: a bug"},
	} {
		if reply := c.request(c.control, bad[0], bad[1]); reply["status"] != "error" || !strings.Contains(fmt.Sprint(reply["evalue"]), bad[2]) {
			t.Errorf("%s: got %v, want an error with %q", bad[0], reply, bad[2])
		}
	}
	c.equal(c.outputs(c.send(c.shell, "comm_open", `{"comm_id": "1", "target_name": "widget"}`)), `["comm_close"]`)

	cell := wire.Message{Type: "execute_request", Content: []byte("{}")}
	forged, _ := must(wire.NewCodec("", "other key")).Encode(cell)
	genuine, id := c.codec.Encode(cell)
	for _, frames := range [][][]byte{forged, genuine, genuine} {
		check(c.shell.SendMsg(zmq4.NewMsgFrom(frames...)))
	}
	c.reply(c.shell, id)
	reply, _ := c.execute("")
	c.equal(reply["execution_count"], "2")
}

func TestShutdownEndsABusyKernelAndRemovesItsSockets(t *testing.T) {
	c := startKernel(t)
	c.submit("print started\nwait")
	c.awaitStream()
	c.equal(c.request(c.control, "usage_request", "{}")["pid"], fmt.Sprint(c.process.Process.Pid))
	c.equal(c.request(c.control, "shutdown_request", `{"restart": true}`), `{"status": "ok", "restart": true}`)
	if err := c.process.Wait(); err != nil {
		t.Error(err)
	}
	c.equal(must(filepath.Glob(filepath.Join(c.dir, "k-*"))), "null")
}

func TestAFatalErrorReachesTheLogAndTheKernelRestarts(t *testing.T) {
	c := startKernel(t)
	c.submit("fatal")
	want := "fatal error: sync: unlock of unlocked mutex"
	if runtime.GOOS != "linux" {
		want = "sync.(*Mutex).Unlock"
	}
	if err := c.process.Wait(); err == nil || !strings.Contains(c.log.String(), want) {
		t.Errorf("the kernel ended with %v, want %q in its log", err, want)
	}
	c.launch()
}

func TestBadConnectionFiles(t *testing.T) {
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	ports := fmt.Sprintf(`"shell_port": %[1]d, "control_port": %[1]d, "stdin_port": %[1]d, "iopub_port": %[1]d, "hb_port": %[1]d`,
		taken.Addr().(*net.TCPAddr).Port)
	const local = `{"ip": "127.0.0.1", "key": "k", `
	for content, want := range map[string]string{
		"{":                              "unexpected end of JSON",
		`{"transport": "udp"}`:           `transport "udp"`,
		`{"key": "k"}`:                   `"ip" is missing`,
		`{"ip": "127.0.0.1"}`:            `"key" is missing`,
		local + `"hb_port": 1}`:          "must all be positive",
		local + `"curve_publickey":"x"}`: "CurveZMQ",
		local + ports + `, "signature_scheme": "rot13"}`: `signature_scheme "rot13"`,
		local + ports + "}": "shell channel: listen tcp " + taken.Addr().String(),
	} {
		file := filepath.Join(t.TempDir(), "kernel.json")
		check(os.WriteFile(file, []byte(content), 0o600))
		if err := serve(file, "", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", content, err, want)
		}
	}
}

func TestHistoryQueries(t *testing.T) {
	two, none := 2, 0
	for _, c := range []struct {
		request historyRequest
		want    string
	}{
		{historyRequest{Access: "tail", N: &two}, "34"},
		{historyRequest{Access: "tail", N: &none}, ""},
		{historyRequest{Access: "range"}, "1234"},
		{historyRequest{Access: "range", Session: 1, Start: 2, Stop: 4}, "23"},
		{historyRequest{Access: "range", Start: -3, Stop: -1}, "23"},
		{historyRequest{Access: "range", Session: -1}, ""},
		{historyRequest{Access: "search", Pattern: "*"}, "1234"},
		{historyRequest{Access: "search", Pattern: "a[?]*"}, "124"},
		{historyRequest{Access: "search", Pattern: "a*", Unique: true}, "24"},
		{historyRequest{Access: "search", Pattern: "*/*2", N: &two}, "14"},
		{historyRequest{Access: "search", Pattern: "a"}, ""},
		{historyRequest{Access: "search", Pattern: `a\*`}, ""},
	} {
		var entries []session.HistoryEntry
		for i, code := range []string{"a[é] /\n2", "a[1]", "b", "a[é] /\n2"} {
			entries = append(entries, session.HistoryEntry{Count: i + 1, Code: code})
		}
		got := ""
		for _, e := range c.request.choose(entries, 5) {
			got += fmt.Sprint(e.Count)
		}
		if got != c.want {
			t.Errorf("%+v: got cells %q, want %q", c.request, got, c.want)
		}
	}
}

func TestBytesTakeTheFormOfTheirMIMEType(t *testing.T) {
	b := bundle.Encode(display.Data{Data: display.MIMEMap{
		"image/png": []byte("png"), "image/svg+xml": []byte("<svg/>"), "application/json": []byte("[1]"), "text/plain": "\xff",
	}})
	const want = `{"data":{"application/json":[1],"image/png":"cG5n","image/svg+xml":"<svg/>","text/plain":"\ufffd"},"metadata":{}}`
	// Go 1.26 escapes the replacement character, and Go 1.27 does not.
	if got := strings.ReplaceAll(string(notebook.Encode(b.Content())), "\ufffd", `\ufffd`); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

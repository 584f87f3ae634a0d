"""Jupyter's own conformance suite, with a sample for every test."""
import jupyter_kernel_test

import support


def setUpModule():
    support.install_kernel()


class Conformance(jupyter_kernel_test.KernelTests):
    kernel_name = "gox"
    language_name = "go"
    file_extension = ".gox"

    code_hello_world = 'fmt.Println("hello, world")'
    code_stderr = 'fmt.Fprintln(os.Stderr, "oops")'
    completion_samples = [
        {"text": "strings.HasP", "matches": ["HasPrefix"]},
        {"text": "%empty_c", "matches": ["%empty_cache"]},
    ]
    complete_code_samples = ["1", "x := 1", "func f() {\n}", "%mem"]
    incomplete_code_samples = ["func f() {", "x := 1 +", "s := `raw"]
    invalid_code_samples = ["x := )", "1 2"]
    code_page_something = "strings.Cut?"
    code_generate_error = 'panic("boom")'
    code_execute_result = [
        {"code": "6 * 7", "result": "42"},
        {"code": 'len("four")', "result": "4"},
        {"code": 'display.HTML("<b>x</b>")', "mime": "text/html", "result": "<b>x</b>"},
    ]
    code_display_data = [
        {"code": 'Display(display.HTML("<b>x</b>"))', "mime": "text/html"},
        {"code": 'Display(display.Markdown("*x*"))', "mime": "text/markdown"},
    ]
    code_history_pattern = "6 ? 7*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "strings.Cut"
    code_clear_output = "display.Clear(false)"


class Welcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name = "gox"
    support_iopub_welcome = True

    def tearDown(self):
        # jupyter_client's heartbeat thread spins for ever if it is stopped before it has started.
        support.wait_until(self.kc.hb_channel.is_beating, "the heartbeat starts")

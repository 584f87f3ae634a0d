"""Drives JupyterLab in headless Chromium, as a person would.

With GOX_SCREENSHOTS set to a folder, it also saves the page there in both themes.
"""
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import unittest

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support import TIMEOUT, install_kernel, wait_until

CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1180,1500",
]

TRAINING = """\
x := tensor.Linspace(-3, 3, 256).Unsqueeze(1)
net := nn.Sequential{nn.NewLinear(1, 64), nn.Tanh{}, nn.NewLinear(64, 1)}
opt, curve := optim.NewAdam(nn.Params(net), 0.01), display.NewCurve("Fitting a sine")
for step := range 200 {
    loss, grads := tensor.Grad(nn.Params(net), func() *tensor.Tensor { return nn.MSE(net.Forward(x), x.Sin()) })
    opt.Step(grads)
    curve.Add("loss", step, loss.Item())
}
curve.Done()"""


def on_path(name):
    path = shutil.which(name)
    if not path:
        raise RuntimeError(f"{name} is not on PATH")
    return path


class JupyterLab(unittest.TestCase):
    def setUp(self):
        install_kernel()
        self.folder = self.enterContext(tempfile.TemporaryDirectory(prefix="gox-lab-", ignore_cleanup_errors=True))
        url = self.start_server()
        options = webdriver.ChromeOptions()
        options.binary_location = on_path("chromium")
        for flag in CHROMIUM_FLAGS + [f"--user-data-dir={self.folder}/browser"]:
            options.add_argument(flag)
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium does not start as root without it
        self.browser = webdriver.Chrome(options, webdriver.ChromeService(on_path("chromedriver")))
        self.addCleanup(self.browser.quit)
        self.browser.get(url)

    def start_server(self):
        token, runtime, work = secrets.token_hex(16), os.path.join(self.folder, "runtime"), os.path.join(self.folder, "work")
        os.mkdir(work)
        settings = os.path.join(self.folder, "settings", "@jupyterlab", "apputils-extension")
        os.makedirs(settings)
        with open(os.path.join(settings, "notification.jupyterlab-settings"), "w") as file:
            json.dump({"fetchNews": "false", "checkForUpdates": False}, file)
        env = os.environ | {
            "JUPYTER_RUNTIME_DIR": runtime,
            "JUPYTER_CONFIG_DIR": os.path.join(self.folder, "config"),
            "JUPYTER_DATA_DIR": os.path.join(self.folder, "data"),
            "JUPYTERLAB_SETTINGS_DIR": os.path.join(self.folder, "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": os.path.join(self.folder, "workspaces"),
        }
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0",
             f"--IdentityProvider.token={token}", "--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"],
            cwd=work, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait, TIMEOUT)
        self.addCleanup(server.terminate)
        info = os.path.join(runtime, f"jpserver-{server.pid}.json")
        wait_until(lambda: os.path.exists(info) and os.path.getsize(info), "the server has started")
        with open(info) as file:
            return f"http://127.0.0.1:{json.load(file)['port']}/lab?token={token}"

    def until(self, condition, what):
        wait = WebDriverWait(self.browser, TIMEOUT, 0.05, [StaleElementReferenceException])
        return wait.until(lambda _: condition(), f"waiting for {what}")

    def find(self, selector, text=""):
        """Waits for a visible element that has the text."""
        def first():
            found = self.browser.find_elements(By.CSS_SELECTOR, selector)
            return next((e for e in found if e.is_displayed() and text in e.text), None)
        return self.until(first, f"{selector} with {text!r}")

    def type(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def with_shift(self, key):
        ActionChains(self.browser).key_down(Keys.SHIFT).send_keys(key).key_up(Keys.SHIFT).perform()

    def command(self, name, **args):
        self.browser.execute_async_script("jupyterapp.commands.execute(arguments[0], arguments[1]).then(() => arguments[2]())", name, args)

    def await_status(self, status):
        script = "return jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus"
        self.until(lambda: self.browser.execute_script(script) == status, f"the kernel to be {status}")

    def edit(self, code):
        """Pastes into the active cell, since typing would indent it twice."""
        self.find(".jp-Cell.jp-mod-active .cm-content").click()
        self.browser.execute_cdp_cmd("Input.insertText", {"text": code})

    def run_cell(self, code, shows, selector=".jp-OutputArea-output"):
        self.edit(code)
        self.with_shift(Keys.ENTER)
        return self.find(".jp-Cell:nth-last-child(2) " + selector, shows)

    def click_in_toolbar(self, command):
        self.find(f'.jp-NotebookPanel-toolbar [data-command="{command}"]').click()

    def test_a_session(self):
        self.until(lambda: not self.browser.find_elements(By.ID, "jupyterlab-splash") and self.find(".jp-Launcher"), "the launcher")
        self.find('.jp-LauncherCard[data-category="Notebook"]', "Go (gox)").click()
        self.await_status("idle")

        self.run_cell("weights := tensor.Ones(1024, 256)", "live 1.00 MiB")
        self.find(".jp-Cell .cm-line span", "1024")  # the number is highlighted, so the editor knows Go

        self.find(".jp-Cell.jp-mod-active .cm-content").click()
        self.type("weights.Su", Keys.TAB)
        self.find(".jp-Completer-item", "SumKeep")
        self.type("mK", Keys.ENTER)
        self.find(".jp-Cell.jp-mod-active .cm-content", "weights.SumKeep")
        self.with_shift(Keys.TAB)
        self.find(".jp-Tooltip", "leaves the axes in")
        self.type(Keys.ESCAPE)
        self.run_cell("().Item()", "262144")

        self.run_cell('fmt.Println("spinning"); for {}', "spinning")
        self.click_in_toolbar("notebook:interrupt-kernel")
        self.find(".jp-OutputArea-output", "interrupted")
        self.run_cell("weights.Dim(0) + 1", "1025")

        self.click_in_toolbar("notebook:restart-kernel")
        self.find(".jp-Dialog-button.jp-mod-accept").click()
        self.until(lambda: not self.browser.find_elements(By.CLASS_NAME, "jp-Dialog"), "the dialog to close")
        self.await_status("idle")
        self.run_cell("weights", "undefined: weights")

        self.command("notebook:select-all")
        self.command("notebook:delete-cell")
        self.check_pictures()

    def check_pictures(self):
        self.run_cell(TRAINING, "", ".jp-OutputArea-output img")
        self.await_status("idle")
        self.assertGreater(self.find(".jp-OutputArea-output img").get_property("naturalWidth"), 100)
        self.run_cell("big := tensor.Randn(8192, 8192)\nbig", "256 MiB")
        self.run_cell("total := big.Exp().Sum()\n%mem", "big")
        self.await_status("idle")
        if folder := os.environ.get("GOX_SCREENSHOTS"):
            self.command("application:toggle-left-area")
            for theme in "Light", "Dark":
                self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
                self.find(f'body[data-jp-theme-name="JupyterLab {theme}"]')
                self.until(lambda: not self.browser.find_elements(By.ID, "jupyterlab-splash"), "the theme")
                self.browser.execute_script("document.querySelector('.jp-WindowedPanel-outer').scrollTop = 0")
                self.find(".jp-Cell", "Linspace")
                self.browser.save_screenshot(os.path.join(folder, f"jupyterlab-{theme.lower()}.png"))

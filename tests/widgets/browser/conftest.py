"""Real JupyterLab and Voila in a real browser, with every request to the outside refused."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from builders import write_notebook
from playwright.sync_api import Error, expect, sync_playwright

PATIENCE = 120  # seconds; a busy machine is slow to start a kernel
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Jupyter interrupts a kernel to shut it down. On a busy machine, the last test's kernel logs that during the next.
KERNEL_ERROR = r".*(?:IPKernelApp\] ERROR(?!.*KeyboardInterrupt)|Exception in (?:message|comm)|TraitError).*"
# What JupyterLab's log console would show: errors and warnings that answer a widget's message, and not a cell.
# Before there is any widget, the kernel complains of JupyterLab's own request for them.
KEEP_ERRORS = """() => {
  window.kernelErrors = [];
  let hasWidgets = false;
  jupyterapp.shell.currentWidget.sessionContext.iopubMessage.connect((_, message) => {
    const isError = message.header.msg_type === "error" || message.content.name === "stderr";
    hasWidgets ||= message.header.msg_type === "comm_open";
    const isFromCell = message.parent_header.msg_type === "execute_request";
    if (hasWidgets && isError && !isFromCell) kernelErrors.push(message.content);
  });
}"""

expect.set_options(timeout=PATIENCE * 1000 / 2)


@pytest.fixture(scope="module")
def browser(unavailable):
    path = os.environ.get("KUBEPLACE_BROWSER") or next(filter(None, map(shutil.which, BROWSERS)), None)
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=path, args=QUIET)
        except Error:
            chromium = None
        if chromium is None:
            unavailable(
                "NO BROWSER, so the widgets were NOT tested in JupyterLab. Install Chromium or Chrome, "
                "run `playwright install chromium`, or set KUBEPLACE_BROWSER to a browser's path."
            )
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A page that can reach loopback only. `page.outside` lists what else it asked for."""
    context = browser.new_context(viewport={"width": 1440, "height": 1200})
    context.set_default_timeout(PATIENCE * 1000)
    page = context.new_page()
    page.outside = []

    def is_outside(url):
        return urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname != "127.0.0.1"

    context.route(is_outside, lambda route: (page.outside.append(route.request.url), route.abort()))
    yield page
    context.close()


@contextmanager
def serving(folder, module, *arguments):
    """Run a Jupyter server that sees none of this user's settings, and give its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    private = {f"JUPYTER_{part}_DIR": str(folder / f".{part.lower()}") for part in ("CONFIG", "DATA", "RUNTIME")}
    private["IPYTHONDIR"] = str(folder / ".ipython")
    command, log = [sys.executable, "-m", module, "--no-browser", f"--port={port}", *arguments], folder / "server.log"
    with log.open("wb") as out:
        server = subprocess.Popen(command, cwd=folder, env=os.environ | private, stdout=out, stderr=out)
    try:
        deadline = time.monotonic() + PATIENCE
        while True:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            try:
                socket.create_connection(("127.0.0.1", port)).close()
                break
            except OSError:
                time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture(scope="module")
def lab_server(browser, tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex(16)
    settings = folder / ".config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    flags = [
        "--ip=127.0.0.1",
        "--allow-root",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with serving(folder, "jupyterlab", *flags) as address:
        yield folder, address, token


@pytest.fixture
def lab(page, lab_server):
    """`lab(*cells)` runs the cells in a new notebook and returns the page.

    Nothing may ask for the outside, and the kernel may log no error. A callback's error shows in no cell.
    """
    folder, address, token = lab_server
    log = folder / "server.log"
    logged_before = log.stat().st_size

    def command(name, **arguments):
        page.evaluate("([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)", [name, arguments])

    def run(*cells, name=None):
        name = name or f"test-{secrets.token_hex(4)}"
        page.notebook, page.command = folder / f"{name}.ipynb", command
        write_notebook(page.notebook, cells)
        page.goto(f"{address}/lab/workspaces/{name}/tree/{name}.ipynb?token={token}")
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"{kernel}?.status === 'idle' && {kernel}.connectionStatus === 'connected'")
        page.evaluate(KEEP_ERRORS)
        command("application:toggle-left-area")
        command("notebook:run-all-cells")
        assert page.locator(".jp-OutputArea").filter(has_text="Traceback").all_inner_texts() == []
        return page

    yield run
    sent = page.evaluate("window.kernelErrors ?? []")
    logged = re.findall(KERNEL_ERROR, log.read_bytes()[logged_before:].decode(errors="replace"))
    page.evaluate("() => window.jupyterapp?.serviceManager.sessions.shutdownAll()")
    assert (page.outside, sent, logged) == ([], [], [])


@pytest.fixture
def voila(page, tmp_path):
    """`with voila(notebook) as page` shows a notebook file as a dashboard."""

    @contextmanager
    def run(notebook):
        with serving(tmp_path, "voila", "--Voila.ip=127.0.0.1", shutil.copy(notebook, tmp_path)) as address:
            page.goto(address)
            yield page

    return run

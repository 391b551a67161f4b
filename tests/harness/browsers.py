"""Chromium and Firefox behind the few things that a reader does. Neither can reach a network."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from websockets.sync.client import connect

from tests.harness.commands import until

WIDTH, HEIGHT = 1200, 800
_FRAMES = "for (let frame = 0; frame < 14; frame++) await new Promise(requestAnimationFrame)"


@contextmanager
def chromium_tab():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page(offline=True, viewport={"width": WIDTH, "height": HEIGHT})
        browser.close()


class Browser:
    """A subclass has `open`, `value` of a script, `type` and `click_at`, and keeps what pages logged in `trouble`."""

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map((one) => one.textContent)")

    def box(self, selector):
        """Of the first such element, once there is one and the page has come to rest."""
        until(lambda: self.texts(selector))
        found = f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()"
        return self.value(f"(async () => {{ {_FRAMES}; return {found}; }})()")

    def sees(self, selector):
        box = self.box(selector)
        is_shown = self.value(f"document.querySelector({json.dumps(selector)}).checkVisibility()")
        return is_shown and 40 < box["top"] < HEIGHT - 10

    def click(self, selector):
        box = self.box(selector)
        self.click_at(int(box["x"] + box["width"] / 2), int(box["y"] + box["height"] / 2))


class Chromium(Browser):
    def __init__(self, tab):
        self._tab, self.trouble = tab, []
        tab.on("console", lambda message: self.trouble.append(message.text))
        tab.on("pageerror", lambda error: self.trouble.append(error.message))
        self.open, self.value, self.click_at = tab.goto, tab.evaluate, tab.mouse.click

    def type(self, keys):
        self._tab.keyboard.type(keys)


class Firefox(Browser):
    """Driven by WebDriver BiDi, since Playwright needs a patched Firefox."""

    def __init__(self, connection):
        self._connection, self.trouble = connection, []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self._tab = {"context": self._ask("browsingContext.create", type="tab")["context"]}
        self._ask("browsingContext.setViewport", **self._tab, viewport={"width": WIDTH, "height": HEIGHT})

    def _ask(self, method, **params):
        self._connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(120)))["type"] == "event":
            self.trouble.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _act(self, device, actions):
        self._ask("input.performActions", **self._tab, actions=[{"type": device, "id": device, "actions": actions}])

    def open(self, url):
        self._ask("browsingContext.navigate", **self._tab, url=url, wait="complete")

    def value(self, script):
        script = f"Promise.resolve({script}).then((value) => JSON.stringify(value ?? null))"
        done = self._ask("script.evaluate", expression=script, target=self._tab, awaitPromise=True)
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def type(self, keys):
        keys = keys.replace("\n", "\ue007")  # WebDriver's Enter
        self._act("key", [{"type": move, "value": key} for key in keys for move in ("keyDown", "keyUp")])

    def click_at(self, x, y):
        presses = [{"type": move, "button": 0} for move in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])


@contextmanager
def chromium(folder):
    with chromium_tab() as tab:
        yield Chromium(tab)


def _offline(refusing_port):
    return {
        "network.dns.disabled": True,
        "network.proxy.type": 1,
        "network.proxy.socks": "127.0.0.1",
        "network.proxy.socks_port": refusing_port,
        "network.proxy.failover_direct": False,
        "network.proxy.allow_bypass": False,
    }


@contextmanager
def firefox(folder):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("Firefox is not on PATH")
    with ExitStack() as stack:
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        preferences = _offline(refusing.getsockname()[1]).items()
        (folder / "user.js").write_text(
            "".join(f'user_pref("{name}", {json.dumps(to)});\n' for name, to in preferences)
        )
        log = folder / "firefox.log"
        process = subprocess.Popen(
            [program, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0"],
            env={"HOME": str(folder)},
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        until(lambda: "ws://" in log.read_text() or process.poll() is not None, 120)
        address = re.search(r"ws://\S+", log.read_text())
        assert address, log.read_text()
        yield Firefox(stack.enter_context(connect(f"{address[0]}/session", proxy=None, max_size=None)))

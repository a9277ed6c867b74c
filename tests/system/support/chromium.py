"""A real browser. It needs Debian's `chromium` on PATH."""

import base64
import json
from pathlib import Path
from typing import Any

from websocket import WebSocket

from support.network import Lab
from support.waiting import wait_for


class Chromium:
    """One tab on the stranger, driven over the DevTools protocol."""

    def __init__(self, lab: Lab) -> None:
        process = lab.stranger.serve(
            9222,
            *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *("--ignore-certificate-errors", f"--host-resolver-rules=MAP *.example.org {lab.node.ipv4}"),
            *(f"--user-data-dir={lab.stranger.home}/profile", "--remote-debugging-port=9222", "about:blank"),
        )

        def tabs() -> list[Any]:
            return [tab for tab in lab.stranger.request("http://127.0.0.1:9222/json").json() if tab["type"] == "page"]

        url = process.wait_for("a tab", tabs)[0]["webSocketDebuggerUrl"]
        self.socket, self.calls, self.prompts = WebSocket(), 0, 0
        self.socket.connect(url, socket=lab.stranger.open(url), suppress_origin=True)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self.socket.close()

    def _send(self, method: str, **params: Any) -> int:
        self.calls += 1
        self.socket.send(json.dumps({"id": self.calls, "method": method, "params": params}))
        return self.calls

    def call(self, method: str, **params: Any) -> Any:
        number = self._send(method, **params)
        while (message := json.loads(self.socket.recv())).get("id") != number:
            if message.get("method") == "Fetch.requestPaused":
                self._send("Fetch.continueRequest", requestId=message["params"]["requestId"])
            elif message.get("method") == "Fetch.authRequired":
                self.prompts += 1
                cancel = {"response": "CancelAuth"}
                self._send(
                    "Fetch.continueWithAuth", requestId=message["params"]["requestId"], authChallengeResponse=cancel
                )
        return message.get("result", {})

    def count_prompts(self) -> None:
        """From now on, each password prompt is counted and cancelled."""
        self.call("Fetch.enable", handleAuthRequests=True)

    def run(self, script: str) -> Any:
        outcome = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome.get("result", {}).get("value")

    def wait_until(self, script: str) -> None:
        wait_for(script, lambda: self.run(f"Boolean({script})"), 90)

    def wait_text(self, text: str) -> None:
        self.wait_until(f"document.documentElement?.textContent.includes({json.dumps(text)})")

    def open(self, url: str, text: str) -> None:
        self.call("Page.navigate", url=url)
        self.wait_text(text)

    def press(self, key: str, code: int, text: str = "") -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text)

    def fill_in(self, *values: str) -> None:
        """Types into the focused field and those after it, and submits, with the keyboard alone."""
        self.wait_until("document.activeElement?.tagName == 'INPUT'")
        for index, value in enumerate(values):
            if index:
                self.press("Tab", 9)
            self.call("Input.insertText", text=value)
        self.press("Enter", 13, "\r")

    def save_screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

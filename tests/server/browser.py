"""Headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path

from serving import PATIENCE_S, wait_until

FLAGS = [
    "--headless",
    "--no-sandbox",  # it cannot be had as root, and only our own page is opened
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--remote-debugging-pipe",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        self.process = subprocess.Popen(
            [*command, *FLAGS, f"--user-data-dir={self.profile.name}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.unread, self.count, self.events, self.session = b"", 0, [], {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.profile, self.process:
            self.process.terminate()

    def call(self, method, **parameters):
        self.count += 1
        command = {"id": self.count, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], f"{method} got no answer"
                data = self.process.stdout.read(1 << 20)
                assert data, "Chromium has ended"
                self.unread += data
            text, _, self.unread = self.unread.partition(b"\0")
            message = json.loads(text)
            if message.get("id") == self.count:
                assert "error" not in message, message
                return message["result"]
            self.events.append(message)

    def open(self, url):
        """In a new tab."""
        self.session, self.events = {}, []
        tab = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.call("Target.attachToTarget", targetId=tab, flatten=True)["sessionId"]}
        self.call("Network.enable")
        self.call("Runtime.enable")
        self.resize(900, 800)
        self.call("Page.navigate", url=url)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def value(self, expression):
        """`$` and `$$` find one element and all."""
        prelude = "var $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];"
        result = self.call("Runtime.evaluate", expression=prelude + expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait_for(self, expression):
        return wait_until(lambda: self.value(expression), expression)

    def enter(self, selector, text):
        self.value(f"$('{selector}').focus()")
        self.call("Input.insertText", text=text)
        self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", windowsVirtualKeyCode=13, text="\r")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def screenshot(self, name):
        """Kept where TREADLE_SCREENSHOTS names a folder."""
        if folder := os.environ.get("TREADLE_SCREENSHOTS"):
            Path(folder, name + ".png").write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

"""Streaming and the chat page, behind nginx under a path prefix."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import unittest

from browser import Browser
from scripted import ScriptedServer, template_of
from serving import PATIENCE_S, ServerTest, endless, long_chat, wait_until

# The location is the one in docs/server.md. Buffering and HTTP/1.0 are left as nginx has them.
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port};
    location /llm/ {{
      proxy_pass {upstream}/;
      proxy_set_header Host $http_host;
      client_max_body_size 16m;
    }}
  }}
}}
"""
MARKUP = '<img src="x" onerror="window.ran = 1"><script>window.ran = 1</script>'
ANSWER = f"""## Rayleigh scattering

Short waves scatter **most**, as `1 / λ**4` says, so *blue* fills the sky. See [the notes](https://example.test/a_(b)).

1. Sunlight holds every colour.
2. Air scatters it:
   - violet and blue strongly
   - red weakly

```python
def ratio(blue_nm, red_nm):
    return (red_nm / blue_nm) ** 4  # <b>about 5.5</b>
```

| Colour | Wavelength |
| --- | --- |
| blue | 450 nm |

> {MARKUP} [no](javascript:window.ran=1) ![picture](https://example.test/a.png) snake_case_name"""


class ProxiedTest(ServerTest):
    def proxy(self, server):
        """Returns nginx's port."""
        folder = self.shared_folder()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (folder / "nginx.conf").write_text(NGINX.format(port=port, upstream=server.url))
        command = [os.environ["TREADLE_NGINX"], "-p", folder, "-c", "nginx.conf", "-e", folder / "error.log"]
        nginx = self.enterContext(subprocess.Popen(command))
        self.addCleanup(nginx.terminate)
        wait_until((folder / "nginx.pid").exists, "nginx's start")
        return port


class Proxy(ProxiedTest):
    def test_a_stream_is_not_held_back_and_a_client_is_seen_to_leave(self):
        server = self.serve(long_chat(self.shared_folder()), "--max-sequences", 1, "--ping-seconds", 1)
        blocker = self.hold(server, "/v1/completions", endless())
        server.wait_for("sequences_running", 1)
        connection = http.client.HTTPConnection("127.0.0.1", self.proxy(server), timeout=PATIENCE_S)
        self.addCleanup(connection.close)
        connection.request("POST", "/llm/v1/completions", json.dumps(endless(stream=True)))
        response = connection.getresponse()
        self.assertEqual(response.readline(), b": keep-alive\n")  # it would take minutes to fill a buffer with these
        blocker.close()
        wait_until(lambda: response.readline().startswith(b"data: {"), "A token")
        connection.close()
        server.wait_until_idle()


@unittest.skipUnless(shutil.which("chromium"), "needs Chromium, which ./dev installs only on Debian")
class Page(ProxiedTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(Browser())

    def open(self, server):
        address = f"http://127.0.0.1:{self.proxy(server)}/llm"
        self.browser.open(address)
        self.addCleanup(self.check_tab, address)

    def check_tab(self, address):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        urls = [event["request"]["url"] for event in self.browser.seen("Network.requestWillBeSent")]
        self.assertIn(address + "/v1/chat/completions", urls)
        self.assertEqual([url for url in urls if not url.startswith((address, "data:"))], [])

    def texts(self, selector):
        return self.browser.value(f"$$('{selector}').map((node) => node.textContent)")

    def test_an_answer_is_markdown_with_folded_reasoning_and_stays_text(self):
        server, browser = self.enterContext(ScriptedServer(template_of("hermes"))), self.browser
        server.will_say(f"<think>\nLight, air and {MARKUP}\n</think>\n\n{ANSWER}<|im_end|>")
        self.open(server)
        browser.wait_for("$('#model')?.value")
        browser.screenshot("empty")
        browser.value("$('#open-settings').click(); $('[name=system]').value = 'Be exact.'")
        browser.screenshot("settings")
        browser.enter("[name=seed]", "4")
        browser.enter("#prompt", "Why is the sky <b>blue</b>?")
        browser.wait_for("$('.figures')?.textContent.includes('tokens/s') && $('#stop').hidden")
        browser.screenshot("answer")
        self.assertIn("system\nBe exact.", server.last_prompt())

        expected = {
            ".user": ["Why is the sky <b>blue</b>?"],
            ".answer h2": ["Rayleigh scattering"],
            ".answer strong": ["most"],
            ".answer em": ["blue"],
            ".answer p code": ["1 / λ**4"],
            ".answer ol ul li": ["violet and blue strongly", "red weakly"],
            ".answer pre": [ANSWER.partition("python\n")[2].partition("\n```")[0]],
            ".answer td": ["blue", "450 nm"],
            ".answer a": ["the notes", "picture"],
            ".answer blockquote": [f"{MARKUP} [no](javascript:window.ran=1) picture snake_case_name"],
            "details:not([open]) .thought": [f"Light, air and {MARKUP}"],
            "main :is(img, script, b)": [],
        }
        self.assertEqual({selector: self.texts(selector) for selector in expected}, expected)
        self.assertIsNone(browser.value("window.ran"))

        browser.value("window.isOld = true; location.reload()")
        browser.wait_for("!window.isOld && $('#model')?.value")
        server.will_say("Because.<|im_end|>")
        browser.enter("#prompt", "And at dusk?")
        browser.wait_for("$$('.answer')[1]?.textContent == 'Because.' && $('#stop').hidden")
        self.assertRegex(server.last_prompt(), "(?s)Be exact.*sky.*Rayleigh.*dusk")
        browser.resize(390, 760)
        browser.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
        browser.value("$('summary').click(); $('main').scrollTop = 0")
        browser.screenshot("phone")
        self.assertLessEqual(browser.value("Math.max(document.body.scrollWidth, $('main').scrollWidth)"), 390)

    def test_it_asks_for_the_key_streams_stops_and_shows_errors(self):
        model = long_chat(self.shared_folder())
        (model / "generation_config.json").write_text("{}")
        config = json.loads((model / "config.json").read_text())
        (model / "config.json").write_text(json.dumps({**config, "eos_token_id": None}))
        settings = json.loads((model / "tokenizer_config.json").read_text())
        settings = {"chat_template": settings["chat_template"].replace("eos_token", "'<|im_end|>'")}
        (model / "tokenizer_config.json").write_text(json.dumps(settings))  # so the answer never ends
        server, browser = self.serve(model, "--api-key", "right", "--context", 200_000), self.browser
        self.open(server)
        browser.wait_for("$('#key-dialog')?.open")
        browser.screenshot("key")
        browser.enter("#key", "wrong")
        browser.wait_for("$('#key-dialog').open && $('#key-hint').textContent.includes('refused')")
        browser.enter("#key", "right")
        browser.wait_for("$('#model').value")

        browser.enter("#prompt", "Go on.")
        browser.wait_for("$('.answer').textContent.length > 20 && !$('#stop').hidden")
        browser.value("$('#stop').click()")
        browser.wait_for("$('.figures').textContent.endsWith('stopped') && !$('#send').hidden")
        wait_until(lambda: "/v1/chat/completions 499" in server.log(), "The end of the answer")

        browser.value("$('#new-chat').click(); $('#prompt').value = 'Z '.repeat(150000)")
        browser.enter("#prompt", "!")
        self.assertIn("too long", browser.wait_for("$('#problem').textContent"))
        browser.screenshot("error")
        self.assertEqual(browser.value("[$('#prompt').value.length, $$('article').length]"), [300_001, 0])

"""Guards, limits, and clients that are slow or leave."""

import http.client
import json
import socket

from serving import (
    CHAT,
    GENERATING_ROUTES,
    Reply,
    Server,
    ServerTest,
    endless,
    error_message,
    events_of,
    long_chat,
    request_for,
    wait_until,
)

CHAT_ROUTE = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
LONG_PROMPT = {"prompt": [3 + i % 290 for i in range(400_000)], "cache_prompt": False}  # takes minutes


def raw_post(route, body, version="1.1"):
    data = json.dumps(body).encode()
    return f"POST {route} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def read_reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Reply(response)


class Guards(ServerTest):
    def test_other_hosts_and_origins_are_refused(self):
        server = self.serve(CHAT, "--allow-host", "llm.test", "--allow-origin", "https://app.test")
        own = f"localhost:{server.port}"
        allowed = [{"Host": own, "Origin": f"http://{own}"}, {"Host": "[::1]:80"}, {"Host": "LLM.test:8443"}]
        for headers in allowed:
            reply = server.request("/v1/models", headers=headers)
            self.assertEqual((reply.status, reply.headers["Access-Control-Allow-Origin"]), (200, None))
        refused = [
            {"Host": "other.test"},
            {"Host": "localhost.other.test"},
            {"Host": "other.test", "Origin": "http://other.test"},
            {"Origin": "https://app.test.other.test"},
            {"Origin": "http://app.test"},
            {"Origin": "http://localhost:1"},
            {"Origin": "null"},
        ]
        for headers in refused:
            for route in GENERATING_ROUTES:
                self.assert_refused(server, route, request_for(route), "--allow-", status=403, headers=headers)
            self.assertEqual(server.request("/", headers=headers).status, 403)
        self.assertEqual(server.metric("steps_total"), 0)

    def test_an_allowed_origin_gets_cors_headers_also_on_errors(self):
        server = self.serve(CHAT, "--allow-origin", "https://app.test/", "--api-key", "k")
        origin = {"Origin": "https://app.test"}
        asking = {**origin, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
        preflight = server.request(CHAT_ROUTE, headers=asking, method="OPTIONS")
        self.assertEqual(preflight.headers["Access-Control-Allow-Headers"], "x-api-key")
        replies = [
            preflight,
            server.request(CHAT_ROUTE, {}, origin),
            server.request(CHAT_ROUTE, {}, {**origin, "x-api-key": "k"}),
            server.request(CHAT_ROUTE, request_for(CHAT_ROUTE, stream=True), {**origin, "x-api-key": "k"}),
        ]
        self.assertEqual([reply.status for reply in replies], [204, 401, 400, 200])
        self.assertEqual({reply.headers["Access-Control-Allow-Origin"] for reply in replies}, {"https://app.test"})

    def test_a_key_guards_every_route_that_uses_or_lists_models(self):
        server = self.serve(
            CHAT, "--api-key", "one", "--api-key", "two", environment={"TREADLE_API_KEY": "three, four"}
        )
        posts = [*GENERATING_ROUTES, COMPLETIONS, "/v1/embeddings", "/v1/rerank", "/v1/messages/count_tokens"]
        posts += ["/api/generate", "/api/embed", "/api/embeddings", "/api/show", "/tokenize", "/detokenize"]
        gets = ["/v1/models", "/v1/models/any", "/api/tags", "/api/ps", "/metrics"]
        for route in posts + gets:
            self.assert_refused(server, route, {} if route in posts else None, "API key", status=401)
        for wrong in ["", "on", "oneone", "One"]:
            self.assertEqual(server.request("/v1/models", headers={"Authorization": f"Bearer {wrong}"}).status, 401)
        for key in ["one", "two", "three", "four"]:
            server.ok("/v1/models", headers={"Authorization": f"Bearer {key}"})
            server.ok("/v1/models", headers={"x-api-key": key})
        for route in ["/", "/page/chat.js", "/health", "/api/version"]:
            self.assertEqual(server.request(route).status, 200)

    def test_the_log_holds_no_prompt_or_key(self):
        server = self.serve(CHAT, "--api-key", "SECRET")
        key = {"x-api-key": "SECRET"}
        server.ok(COMPLETIONS + "?q=SECRET", {"prompt": "SECRET", "model": "SECRET", "echo": True}, key)
        server.request(CHAT_ROUTE, {"messages": [{"role": "SECRET"}]}, key)
        server.request(CHAT_ROUTE, b'{"SECRET', key)
        server.request("/SECRET", method="SECRET")
        server.request("/v1/models/SECRET", headers=key)
        self.assertRegex(server.log(), r"POST /v1/completions 200 \d+ ms, .* tokens in")
        self.assertEqual(server.log().count(" ms"), 5)
        self.assertNotIn("SECRET", server.log())


class Limits(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.model = long_chat(cls.shared_folder())
        cls.server = cls.enterClassContext(Server(cls.model, "--max-body", "4M", "--ping-seconds", 0.1))

    def test_a_large_body_is_refused_before_it_arrives(self):
        for route in GENERATING_ROUTES:
            with self.server.connect() as connection:
                connection.sendall(f"POST {route} HTTP/1.1\r\nContent-Length: {10**12}\r\n\r\n".encode())
                reply = read_reply(connection)
            self.assertEqual(reply.status, 413)
            self.assertIn("4,194,304", error_message(route, reply.json))
        self.assert_refused(self.server, CHAT_ROUTE, b" " * 5_000_000, "--max-body", status=413)
        with self.server.connect() as connection:
            chunks = (b"100000\r\n" + b" " * 0x100000 + b"\r\n") * 5
            connection.sendall(b"POST /api/chat HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)
            self.assertEqual(read_reply(connection).status, 413)

    def test_bad_json_deep_json_and_a_large_schema_are_refused(self):
        for route in GENERATING_ROUTES:
            for body in [b"", b"{", b'{"a": "\xff"}', b'{"a": "\\ud800"}', b'{"a": 1e999}']:
                self.assert_refused(self.server, route, body, "not valid JSON")
            self.assert_refused(self.server, route, b"[]", "must be an object")
            self.assert_refused(self.server, route, b"[" * 100_000, "deeper than 128")
        schema = {"enum": [f"value {i}" for i in range(30_000)]}
        self.assert_refused(self.server, "/api/chat", request_for("/api/chat", format=schema), "limit is 262144")
        self.server.ok(CHAT_ROUTE, b"\xef\xbb\xbf" + json.dumps(request_for(CHAT_ROUTE), indent="\r").encode())

    def test_bad_http_is_refused(self):
        cases = [
            (b"\x16\x03\x01 hello\r\n\r\n", 400),
            (b"POST /tokenize HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
            (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
            (b"POST /tokenize HTTP/1.1\r\nContent-Encoding: gzip\r\n\r\n", 415),
            (b"GET /health HTTP/1.1\r\nCookie: " + b"a" * 100_000 + b"\r\n\r\n", 431),
            (b"GET /health HTTP/1.1\r\n" + b"A: b\r\n" * 20_000 + b"\r\n", 431),
            (b"GET /page/../../config.json HTTP/1.1\r\n\r\n", 404),
            (b"GET /tokenize HTTP/1.1\r\n\r\n", 405),
        ]
        for request, status in cases:
            with self.server.connect() as connection:
                connection.sendall(request)
                reply = read_reply(connection)
            self.assertEqual(reply.status, status, reply.text)
            error_message("/", reply.json)

    def test_pipelining_expectations_and_old_http_work(self):
        with self.server.connect() as connection:
            last = raw_post(CHAT_ROUTE, request_for(CHAT_ROUTE, stream=True), "1.0")
            connection.sendall(raw_post(COMPLETIONS, {"prompt": "a"}) + b"HEAD / HTTP/1.1\r\n\r\n" + last)
            text = connection.makefile("rb").read().decode()
        self.assertRegex(text, r"(?s)text_completion.*text/html[^<]*event-stream.*\ndata: \[DONE\]\n\n$")
        self.assertNotIn("chunked", text)
        with self.server.connect() as connection:
            connection.sendall(b"POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 15\r\n\r\n")
            self.assertEqual(connection.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
            connection.sendall(b'{"prompt": "a"}')
            self.assertEqual(read_reply(connection).json["count"], 1)

    def test_slow_headers_and_bodies_time_out(self):
        server = self.serve(CHAT, "--header-seconds", 0.5, "--transfer-seconds", 0.5)
        with server.connect() as silent, server.connect() as head, server.connect() as body:
            head.sendall(b"POST /api/chat HTTP/1.1\r\nHost: local")
            body.sendall(raw_post("/v1/messages", {"a": 1})[:-1])
            for connection, route, part in [(head, "/api/chat", "headers"), (body, "/v1/messages", "body")]:
                reply = read_reply(connection)
                self.assertEqual(reply.status, 408)
                self.assertIn(part, error_message(route, reply.json))
            self.assertEqual(silent.recv(1), b"")

    def test_too_many_connections_get_503(self):
        server = self.serve(CHAT, "--max-connections", 2)
        with server.connect(), server.connect():
            for route in GENERATING_ROUTES:
                self.assert_refused(server, route, request_for(route), "--max-connections", status=503)
        wait_until(lambda: server.request("/health").status == 200, "A free connection")

    def test_a_full_queue_gets_503_and_a_client_that_leaves_it_frees_its_place(self):
        server = self.serve(self.model, "--max-sequences", 1, "--max-queue", 1)
        running = self.hold(server, COMPLETIONS, endless())
        server.wait_for("sequences_running", 1)
        for stream in [False, True]:
            waiting = self.hold(server, COMPLETIONS, endless(stream=stream))
            server.wait_for("sequences_waiting", 1)
            for route in GENERATING_ROUTES:
                reply = self.assert_refused(server, route, request_for(route), "--max-queue", status=503)
                self.assertEqual(reply.headers["Retry-After"], "1")
            waiting.close()
            server.wait_for("sequences_waiting", 0)
        self.assert_refused(server, COMPLETIONS, endless(n=3), "3 sequences")
        running.close()
        server.wait_until_idle()
        server.ok(CHAT_ROUTE, request_for(CHAT_ROUTE, n=2))

    def test_work_stops_within_a_step_of_a_client_leaving(self):
        server = self.server
        for body in [endless(), endless(stream=True), LONG_PROMPT, {**LONG_PROMPT, "stream": True}]:
            left, steps = server.metric("requests_total", '"499"'), server.metric("steps_total")
            connection = self.hold(server, COMPLETIONS, body)
            wait_until(lambda steps=steps: server.metric("steps_total") > steps + 2, "Some steps")
            self.assertGreater(server.metric("kv_pages_used"), 0)
            connection.close()
            wait_until(lambda left=left: server.metric("requests_total", '"499"') > left, "The client's leaving")
            steps = server.metric("steps_total")
            server.wait_until_idle()
            self.assertLessEqual(server.metric("steps_total"), steps + 1)

    def test_a_long_prefill_is_validated_then_gets_headers_and_keep_alives(self):
        self.assert_refused(self.server, COMPLETIONS, {**LONG_PROMPT, "stream": True, "top_p": 2}, "top_p")
        connection = self.hold(self.server, COMPLETIONS, {**LONG_PROMPT, "stream": True})
        response = connection.getresponse()
        self.assertEqual([response.readline() for _ in range(4)], [b": keep-alive\n", b"\n"] * 2)
        connection.close()
        connection = self.hold(self.server, "/api/generate", {"prompt": "\x01" * 400_000})
        line = json.loads(connection.getresponse().readline())
        self.assertEqual((line["response"], line["done"]), ("", False))

    def test_a_reader_that_takes_nothing_stalls_nobody_and_is_dropped(self):
        server = self.serve(self.model, "--transfer-seconds", 2)
        with socket.socket() as reader:
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            reader.connect(("127.0.0.1", server.port))
            reader.sendall(raw_post(COMPLETIONS, endless(stream=True, n=32, logprobs=20)))
            server.wait_for("sequences_running", 32)

            def is_dropped():
                server.ok(CHAT_ROUTE, request_for(CHAT_ROUTE))
                return server.metric("requests_total", '"499"') == 1

            wait_until(is_dropped, "The reader's end")
            server.wait_until_idle()

    def test_a_failure_ends_only_its_request(self):
        other = self.hold(self.server, COMPLETIONS, endless(stream=True)).getresponse()
        overflow = {"logit_bias": {"201": 3e38}, "repetition_penalty": 0.001}  # a newline's logit becomes infinite
        self.assert_refused(self.server, CHAT_ROUTE, request_for(CHAT_ROUTE, **overflow), "not finite", status=500)
        last = {route: self.server.stream(route, request_for(route, **overflow))[-1] for route in GENERATING_ROUTES[:3]}
        self.assertIn("not finite", error_message(CHAT_ROUTE, last[CHAT_ROUTE]))
        self.assertIn("not finite", error_message("/v1/messages", last["/v1/messages"]))
        self.assertEqual(last["/v1/responses"]["type"], "response.failed")
        self.assertEqual(self.server.metric("sequences_running"), 1)
        self.assertNotIn(b"error", other.read(10_000))

    def test_sigterm_finishes_answers_and_takes_no_more(self):
        server = self.serve(self.model, "--max-sequences", 1)
        blocker = self.hold(server, COMPLETIONS, endless())
        server.wait_for("sequences_running", 1)
        queued = self.hold(server, COMPLETIONS, endless(max_tokens=50, stream=True, logprobs=0))
        server.wait_for("sequences_waiting", 1)
        idle = self.hold(server, "/health", None)
        idle.getresponse().read()
        server.process.terminate()
        self.assertEqual(idle.sock.recv(1), b"")
        self.assertRaises(ConnectionRefusedError, server.connect)
        blocker.close()
        chunks = events_of(Reply(queued.getresponse()).text)
        self.assertEqual(sum(len(chunk["choices"][0]["logprobs"]["tokens"]) for chunk in chunks), 50)
        queued.close()
        self.assertEqual(server.process.wait(60), 0)
        self.assertNotIn("cut off", server.log())

    def test_draining_has_a_deadline(self):
        server = self.serve(self.model, "--drain-seconds", 0.2)
        self.hold(server, COMPLETIONS, endless())
        server.wait_for("sequences_running", 1)
        server.process.terminate()
        self.assertEqual(server.process.wait(60), 0)
        self.assertIn("1 request had to be cut off", server.log())

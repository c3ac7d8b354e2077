"""`chat`, from a pipe and on a terminal."""

import json
import re
import signal

from harness import CHAT, EXPECTED, GREEDY, PATIENCE_S, TreadleTest

SHORT = ("chat", CHAT, *GREEDY, "--max-tokens", 4)
SUMMARY = rb"\[prompt: (\d+) tokens(?: \((\d+) cached\))?[,;] [^]]*\]"
QUESTION = EXPECTED["question"]


class PipedChat(TreadleTest):
    def turns(self, text, *flags, encoding="utf-8"):
        return self.json(*SHORT, *flags, stdin=text.encode(encoding))["turns"]

    def test_a_turn_reuses_the_cache_and_equals_a_cold_run(self):
        first, second = self.turns(f"{QUESTION}\nAnd at sunset?\n")
        self.assertEqual(first["tokens"], EXPECTED["tokens"][:4])
        self.assertEqual(second["cached_tokens"], len(EXPECTED["prompt_tokens"]) + 3)

        roles = [("user", QUESTION), ("assistant", first["text"]), ("user", "And at sunset?")]
        variables = {
            "messages": [{"role": role, "content": text} for role, text in roles],
            "add_generation_prompt": True,
        }
        prompt = self.treadle("template", CHAT, stdin=json.dumps(variables).encode()).stdout
        cold = self.json("run", CHAT, "--raw", *GREEDY, "--max-tokens", 4, stdin=prompt)
        self.assertEqual((second["prompt_tokens"], second["tokens"]), (cold["prompt_tokens"], cold["tokens"]))

    def test_clear_keeps_the_system_message_and_exit_leaves(self):
        first, second = self.turns("Hi\n/clear\n/nonsense\n\nHi\n/exit\nUnread\n", "--system", "Be brief.")
        self.assertEqual(first["prompt_tokens"], second["prompt_tokens"])

    def test_several_lines_make_one_message(self):
        (wanted,) = self.turns("", "--prompt", "one\n\ntwo")
        for text in ["one\\\n\\\ntwo", '"""\none\n\ntwo\n"""\n', '"""one\r\n\r\ntwo"""\r\n']:
            for encoding in ["utf-8-sig", "utf-16"]:
                (turn,) = self.turns(text, encoding=encoding)
                self.assertEqual(turn["prompt_tokens"], wanted["prompt_tokens"], text)

    def test_a_message_that_does_not_fit_loses_nothing(self):
        result = self.treadle(*SHORT, "--json", stdin=b"Hi\n" + b"x" * 300 + b"\n\xff\nAgain\n", status=1)
        self.assertIn(b"holds 256", result.stderr)
        self.assertIn(b"not answered: 2", result.stderr)
        prompts = [turn["prompt_tokens"] for turn in json.loads(result.stdout)["turns"]]
        self.assertEqual(prompts, [turn["prompt_tokens"] for turn in self.turns("Hi\nAgain\n")])


class TerminalChat(TreadleTest):
    def test_editing_utf8_and_history_across_runs(self):
        self.environment["LC_ALL"] = "C"
        length = len(self.json("run", CHAT, "--prompt", "é 日本", "--max-tokens", 0)["prompt_tokens"])
        terminal = self.terminal(*SHORT)
        terminal.type_at_prompt(" 日本語\x7f\x01é\r")  # Backspace, then Ctrl-A
        self.assertEqual(int(terminal.expect(SUMMARY)[1]), length)
        terminal.type_at_prompt("\x04")
        self.assertEqual(terminal.process.wait(PATIENCE_S), 0)
        self.assertEqual((self.folder / "state/treadle/history").stat().st_mode & 0o777, 0o600)

        terminal = self.terminal(*SHORT)
        terminal.type_at_prompt("\x1b[A\r")  # Up
        self.assertEqual(int(terminal.expect(SUMMARY)[1]), length)

    def test_ctrl_c_stops_the_answer_and_keeps_the_chat(self):
        terminal = self.terminal("chat", self.endless_chat(), *GREEDY, "--ignore-eos")
        terminal.type_at_prompt("dropped")
        terminal.expect(b"dropped")
        terminal.send("\x03")
        terminal.type_at_prompt(f"{QUESTION}\r")
        terminal.expect(b"h5T")
        terminal.send("\x03")
        summary = terminal.expect(SUMMARY)
        self.assertIn(b"interrupted", summary[0])
        self.assertEqual(int(summary[1]), len(EXPECTED["prompt_tokens"]))

        terminal.type_at_prompt("Go on\r")
        terminal.expect(re.compile(rb"Go on.*\n.", re.DOTALL))
        terminal.send("\x03")
        self.assertGreater(int(terminal.expect(SUMMARY)[2]), len(EXPECTED["prompt_tokens"]))

    def test_ctrl_c_during_a_long_prompt(self):
        terminal = self.terminal("chat", self.endless_chat(), *GREEDY, "--max-tokens", 1, "--prompt", "x" * 100_000)
        terminal.expect(b"Ctrl-D leaves")
        terminal.send("\x03")
        self.assertIn(b"answer: 0 tokens", terminal.expect(SUMMARY)[0])
        terminal.type_at_prompt(f"{QUESTION}\r")
        self.assertEqual(int(terminal.expect(SUMMARY)[1]), len(EXPECTED["prompt_tokens"]))

    def test_termination_restores_the_terminal(self):
        terminal = self.terminal(*SHORT)
        terminal.type_at_prompt("half")
        terminal.expect(b"half")
        self.assertFalse(terminal.echoes())
        terminal.process.send_signal(signal.SIGTERM)
        self.assertEqual(terminal.process.wait(PATIENCE_S), 1)
        self.assertTrue(terminal.echoes())

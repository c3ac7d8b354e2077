"""Help, wrong usage, and the ways in which a command can be ended."""

import os
import resource
import signal
import subprocess
import unittest

from harness import BINARY, CHAT, GREEDY, PATIENCE_S, TreadleTest

COMMANDS = ["run", "chat", "pull", "list", "rm", "inspect", "tokenize", "template", "eval", "bench", "trace", "profile"]
COMMANDS += ["train"]
RUN = ["run", CHAT, "--prompt", "Hi"]


class Usage(TreadleTest):
    def test_version_and_help(self):
        self.assertRegex(self.treadle("--version").stdout, rb"^treadle \d+\.\d+\.\d+\n$")
        overview = self.treadle("--help").stdout.decode()
        for name in COMMANDS:
            self.assertIn(f"\n  {name} ", overview)
            self.assertIn("--json", self.treadle(name, "--help").stdout.decode())

    def test_the_binary_needs_none_of_nvidias_libraries(self):
        linked = subprocess.run(["ldd", BINARY], capture_output=True, check=True).stdout
        self.assertIn(b"libc.so", linked)
        self.assertNotRegex(linked, rb"libcu(blas|dnn|da)")
        with open(BINARY, "rb") as binary:  # nor are they inside it, or loaded by name
            contents = binary.read()
        self.assertEqual([name for name in (b"cublas", b"cudnn") if name in contents], [])

    def test_wrong_usage_is_status_2_and_names_the_cause(self):
        cases = [
            ([], "command is needed"),
            (["fly"], '"fly" is not a command'),
            (["run"], "MODEL"),
            (["run", ""], "MODEL"),
            ([*RUN, "--colour"], "--colour"),
            ([*RUN, "list"], "list"),
            ([*RUN, "--max-tokens"], "--max-tokens"),
            ([*RUN, "--raw", "--system", "x"], "--system"),
            ([*RUN, "--trace=layers"], "lm_head"),
            (["eval", CHAT], "--token-ids"),
            (["eval", CHAT, "--text", "a", "--token-ids", "1,2"], "either"),
            (["eval", CHAT, "--token-ids", "1,,2"], "--token-ids"),
            (["bench", CHAT, "--repeat", "0"], "--repeat"),
            (["bench", CHAT, "--prompt-tokens", "0", "--decode-tokens", "0"], "nothing to time"),
        ]
        values = {
            "--temperature": ["nan", "inf", "-1", "0,5", ""],
            "--top-p": ["1.5"],
            "--max-tokens": ["-1", "1.5", "99999999999999999999"],
            "--threads": ["0", "100000"],
            "--context": ["0"],
            "--logit-bias": ["5", "x=1", "5=nan"],
            "--stop": [""],
            "--quantize": ["q3"],
            "--device": ["tpu"],
        }
        cases += [([*RUN, flag, value], flag) for flag, bad in values.items() for value in bad]
        for arguments, part in cases:
            with self.subTest(arguments):
                self.assert_refused(arguments, part, status=2)

    def test_a_failure_is_status_1_and_prints_no_json(self):
        self.assert_refused(["run", self.folder / "absent.gguf", "--prompt", "Hi", "--json"], "absent.gguf")
        self.assert_refused(["run", CHAT, "--prompt", b"caf\xe9"], "--prompt", "UTF-8")
        self.assert_refused([*RUN, "--trace-output", self.folder / "no/trace.json"], "trace.json")

    def test_no_output_replaces_an_input_or_another_output(self):
        kept, link = self.folder / "kept", self.folder / "link"
        kept.write_text("{}")
        link.symlink_to(kept)
        for arguments, name in [
            (["run", kept, "--prompt", "Hi"], "MODEL"),
            ([*RUN, "--json-schema", kept], "--json-schema"),
            ([*RUN, "--draft", kept], "--draft"),
            (["chat", CHAT, "--adapter", kept], "--adapter"),
            (["eval", CHAT, "--text", kept], "--text"),
            (["trace", CHAT, "--reference", kept], "--reference"),
        ]:
            self.assert_refused([*arguments, "--trace-output", link], f"output would overwrite {name}", status=2)
        self.assertEqual(kept.read_text(), "{}")
        both = ["--save-logits", "new", "--trace-output", self.folder / "new"]
        self.assert_refused(["eval", CHAT, "--token-ids", "1,2", *both], "both name new", status=2, cwd=self.folder)
        self.treadle("run", CHAT, "--prompt", kept, "--max-tokens", 1, "--trace-output", link, "--trace-output", kept)
        self.assertIn("lm_head", kept.read_text())


class Endings(TreadleTest):
    def start_endless_run(self):
        process = self.start("run", self.endless_chat(), "--prompt", "Hi", "--ignore-eos", *GREEDY)
        self.assertTrue(process.stdout.read(1), "the answer streams")
        return process

    def test_a_reader_that_leaves(self):
        process = self.start_endless_run()
        process.stdout.close()
        self.assertEqual(process.wait(PATIENCE_S), 0)

    def test_ctrl_c(self):
        process = self.start_endless_run()
        process.send_signal(signal.SIGINT)
        self.assertIn(b"Interrupted", process.communicate(timeout=PATIENCE_S)[1])
        self.assertEqual(process.returncode, 1)

    def test_the_signal_of_a_mapped_file_that_shrank(self):
        process = self.start_endless_run()
        process.send_signal(signal.SIGBUS)
        self.assertIn(b"cut short", process.communicate(timeout=PATIENCE_S)[1])
        self.assertEqual(process.returncode, 1)

    def test_a_full_output(self):
        with open("/dev/full", "wb") as full:
            self.assert_refused(["inspect", CHAT], "No space left", stdout=full)

    def test_a_closed_output(self):
        self.assert_refused(["inspect", CHAT], "standard output", preexec_fn=lambda: os.close(1))

    def test_a_limit_on_file_size(self):
        self.assert_refused(
            ["eval", CHAT, "--token-ids", "1,2,3", "--save-logits", self.folder / "logits.npy"],
            "logits.npy",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
        self.assertEqual(list(self.folder.iterdir()), [])

    @unittest.skipIf("TREADLE_SANITIZED" in os.environ, "a sanitizer needs more addresses than that to start")
    def test_memory_that_runs_out(self):
        self.assert_refused(
            ["eval", CHAT, "--text", "/dev/zero"],
            "Out of memory",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (128 << 20, 128 << 20)),
        )

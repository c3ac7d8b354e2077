"""`train`: its results, the ways in which it can be ended, and several ranks."""

import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import time
import unittest
from array import array
from pathlib import Path
from xml.etree import ElementTree

from harness import BINARY, CHAT, FIXTURES, GREEDY, PATIENCE_S, TreadleTest, command

CHATS = FIXTURES / "train/chats.jsonl"
ADAPTER = "adapter_model.safetensors"
STATE = "checkpoint/state.safetensors"
PLUGIN = Path(BINARY).with_name("libtreadle_mpi.so")
# Shared memory between the ranks, and loopback to their launcher.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--host", "localhost:2", "-n", "2"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
MPIRUN += ["--mca", "plm", "isolated", "--mca", "btl_vader_single_copy_mechanism", "none"]
MPIRUN += ["-x", "LSAN_OPTIONS=detect_leaks=0"]  # Open MPI leaks, from modules that it has unloaded


def floats(path):
    data = path.read_bytes()
    return array("f", data[8 + struct.unpack_from("<Q", data)[0] :])


class TrainTest(TreadleTest):
    def lora(self, output, *more, steps=100, batch=128):
        run = ["--data", CHATS, "--output", self.folder / output, "--lora", 4, "--learning-rate", 0.01]
        return ["train", CHAT, *run, "--steps", steps, "--batch-tokens", batch, "--threads", 1, *more]

    def wait_for(self, process, file):
        deadline = time.monotonic() + PATIENCE_S
        while not (self.folder / file).exists():
            self.assertIsNone(process.poll())
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.001)

    def metrics(self, output):
        return [json.loads(line) for line in (self.folder / output / "metrics.jsonl").read_text().splitlines()]

    def assert_same_adapter(self, one, other):
        self.assertEqual((self.folder / one / ADAPTER).read_bytes(), (self.folder / other / ADAPTER).read_bytes())


class Results(TrainTest):
    def test_a_lora_on_quantized_weights_is_followed(self):
        data = self.folder / "red.jsonl"
        lines = (json.dumps({"prompt": f"Why {number}?", "completion": "red clouds"}) for number in range(40))
        data.write_text("\n".join(lines))
        output = self.folder / "out"
        model = [CHAT, "--quantize", "q8_0"]
        run = ["--data", data, "--output", output, "--lora", 8, "--steps", 40, "--batch-tokens", 64]
        result = self.json("train", *model, *run, "--learning-rate", 0.01, "--threads", 1)
        self.assertEqual(len(result["losses"]), 40)
        self.assertLess(result["held_out_losses"][-1]["loss"], result["held_out_losses"][0]["loss"] / 2)
        self.assertGreater(min(result["tokens_per_s"], result["peak_memory_bytes"]), 0)
        self.assertEqual([line["loss"] for line in self.metrics("out") if "loss" in line], result["losses"])
        self.assertEqual(len(ElementTree.parse(output / "loss.svg").findall("{*}polyline")), 2)
        answer = self.json("run", *model, "--adapter", output, "--prompt", "Why 77?", "--max-tokens", 20, *GREEDY)
        self.assertEqual((answer["text"], answer["finish_reason"]), ("red clouds", "stop"))

    def test_a_bare_config_learns_bytes_or_takes_a_tokenizer(self):
        config = Path(shutil.copy(CHAT / "config.json", self.folder))
        text = self.folder / "corpus.txt"
        text.write_text("abcdefgh " * 400)
        run = ["train", config, "--data", text, "--batch-tokens", 64, "--learning-rate", 0.01, "--threads", 1]
        notes = self.treadle(*run, "--output", self.folder / "bytes", "--steps", 40).stderr.decode()
        self.assertIn("each byte is a token", notes)
        self.assertRegex(notes, r"step 40 of 40: loss [\d.]+, [\d,]+ tokens/s, 0s left")
        answer = self.json("run", self.folder / "bytes", "--raw", "--prompt", "abc", "--max-tokens", 9, *GREEDY)
        self.assertEqual((answer["prompt_tokens"], answer["text"]), ([97, 98, 99], "defgh abc"))

        self.treadle(*run, "--output", self.folder / "words", "--steps", 1, "--tokenizer", CHAT)
        ids = [self.json("tokenize", model, stdin=b"The sky") for model in (CHAT, self.folder / "words")]
        self.assertEqual(ids[0], ids[1])

    def test_another_tokenizer_brings_its_own_end_token(self):
        config = self.folder / "config.json"
        config.write_text(json.dumps({**json.loads((CHAT / "config.json").read_text()), "eos_token_id": 86}))
        output = self.folder / "out"
        self.json("train", config, "--tokenizer", CHAT, "--data", CHATS, "--steps", 1, "--output", output)
        self.assertEqual(json.loads((output / "config.json").read_text())["eos_token_id"], [0, 2])

    def test_nothing_given_is_dropped_or_written_over(self):
        output = self.folder / "out"
        output.mkdir()
        data = Path(shutil.copy(CHATS, output / "metrics.jsonl"))
        self.assert_refused(["train", CHAT, "--data", data, "--output", output], "already has metrics.jsonl")
        self.assertEqual(data.read_bytes(), CHATS.read_bytes())
        train = ["train", CHAT, "--data", data, "--output", self.folder / "new"]
        self.assert_refused([*train, "--data", CHATS], "one file", status=2)
        call = {"role": "assistant", "content": "", "function_call": {"name": "look_up", "arguments": "{}"}}
        for record, flags, part in [
            ({"messages": [{"role": "user", "content": "a"}, call]}, [], "look_up"),
            ({"instruction": "a", "output": "b", "system": "s"}, ["--raw"], "`system`"),
            ({"prompt": "a", "completion": "b", "system": "s"}, ["--raw"], "`system`"),
        ]:
            data.write_text(json.dumps(record))
            self.assert_refused([*train, *flags], "line 1", part)
        data.write_text(json.dumps({"prompt": "a", "completion": "b", "tools": [{"name": "look_up"}]}))
        self.assertIn(b"tools that the template leaves out", self.treadle(*train, "--steps", 1).stderr)

    def test_refusals_leave_no_folder_and_replace_nothing(self):
        bad = self.folder / "bad.jsonl"
        bad.write_text('{"text": "a"}\n{"txt": "b"}\n')
        output = self.folder / "out"
        self.assert_refused(["train", CHAT, "--data", bad, "--output", output], "bad.jsonl, line 2")
        self.assert_refused(self.lora("out", "--context", 20), "--overlong")
        self.assert_refused(self.lora("out", "--device", "cuda"), "cuda")
        self.assert_refused(self.lora("out", "--epochs", 2), "either", status=2)
        self.assert_refused(["train", CHAT, "--output", output], "--data", status=2)
        self.assertFalse(output.exists())
        model = self.copy_of_chat()
        self.assert_refused(["train", model, "--data", CHATS, "--output", model], "already has config.json")
        self.assertEqual(sorted(os.listdir(model)), sorted(os.listdir(CHAT)))


class Endings(TrainTest):
    def assert_resumes(self):
        self.assertFalse((self.folder / "cut" / ADAPTER).exists())
        whole = self.json(*self.lora("whole"))
        resumed = self.treadle(*self.lora("cut", "--resume", "--json"))
        self.assertIn(b"Resuming after step", resumed.stderr)
        self.assertEqual(json.loads(resumed.stdout)["losses"], whole["losses"])
        self.assert_same_adapter("cut", "whole")
        self.assertEqual(*([line["step"] for line in self.metrics(output)] for output in ("cut", "whole")))
        self.assertFalse(list(self.folder.rglob("*.tmp")))

    def test_kill(self):
        process = self.start(*self.lora("cut", "--save-every", 1))
        self.wait_for(process, f"cut/{STATE}")
        process.kill()
        process.wait()
        self.assert_resumes()

    def test_ctrl_c_saves_first(self):
        process = self.start(*self.lora("cut"))
        while not process.stderr.readline().startswith(b"step 1 "):
            self.assertIsNone(process.poll())
        process.send_signal(signal.SIGINT)
        self.assertIn(b"which is saved", process.communicate(timeout=PATIENCE_S)[1])
        self.assertEqual(process.returncode, 1)
        self.assert_resumes()

    def test_a_disk_that_fills(self):
        """A checkpoint grows with its history, so a limit just under the last one's size stops a later save."""
        self.treadle(*self.lora("sizes"))
        limit = (self.folder / "sizes" / STATE).stat().st_size - 4000
        self.assert_refused(
            self.lora("cut", "--save-every", 10),
            "Cannot write",
            "--resume goes on",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
        self.assert_resumes()


class WithoutMpi(TrainTest):
    def test_the_binary_does_not_link_it(self):
        self.assertNotIn(b"libmpi", subprocess.run(["ldd", BINARY], capture_output=True, check=True).stdout)

    def test_ranks_never_train_alone_unawares(self):
        self.environment["PMI_SIZE"] = "2"
        self.assert_refused(self.lora("out"), "Open MPI")
        self.environment |= {"OMPI_COMM_WORLD_SIZE": "2", "TREADLE_MPI_PLUGIN": str(self.folder / "absent.so")}
        self.assert_refused(self.lora("out"), "absent.so", "libopenmpi-dev")


@unittest.skipUnless(PLUGIN.exists() and shutil.which("mpirun"), "Open MPI is not installed")
class Ranks(TrainTest):
    def start_two(self, arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        job = self.enterContext(subprocess.Popen([*MPIRUN, *command(*arguments)], env=self.environment, **pipes))
        self.addCleanup(job.terminate)
        return job

    def two(self, arguments):
        job = self.start_two([*arguments, "--json"])
        output, notes = job.communicate(timeout=PATIENCE_S)
        self.assertEqual(job.returncode, 0, notes)
        return json.loads(output)

    def test_two_match_one_with_twice_the_batch(self):
        """The model is wide enough that its gradients fill more than one bucket."""
        config = self.folder / "config.json"
        config.write_text(json.dumps({**json.loads((CHAT / "config.json").read_text()), "intermediate_size": 12000}))
        run = ["train", config, "--tokenizer", CHAT, "--data", CHATS, "--steps", 3, "--threads", 1]
        run += ["--optimizer", "sgd", "--learning-rate", 0.5]
        one = self.json(*run, "--output", self.folder / "one", "--batch-tokens", 160)
        two = self.two([*run, "--output", self.folder / "two", "--batch-tokens", 80])
        self.assertEqual((two["ranks"], two["tokens"]), (2, one["tokens"]))
        for first, second in zip(one["losses"], two["losses"], strict=True):
            self.assertAlmostEqual(first, second, delta=1e-5)
        self.assertAlmostEqual(one["held_out_losses"][-1]["loss"], two["held_out_losses"][-1]["loss"], delta=1e-5)
        weights = [floats(self.folder / output / "model.safetensors")[::7] for output in ("one", "two")]
        self.assertLess(max(abs(first - second) for first, second in zip(*weights, strict=True)), 1e-6)

    def test_a_dead_rank_ends_the_job_and_it_resumes(self):
        job = self.start_two(self.lora("cut", "--save-every", 1))
        self.wait_for(job, f"cut/{STATE}")
        ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(ranks[-1]), signal.SIGKILL)
        job.communicate(timeout=PATIENCE_S)
        self.assertNotEqual(job.returncode, 0)
        self.assertFalse((self.folder / "cut" / ADAPTER).exists())
        self.assertEqual(self.two(self.lora("cut", "--resume"))["losses"], self.two(self.lora("whole"))["losses"])
        self.assert_same_adapter("cut", "whole")

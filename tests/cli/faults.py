"""Kills each command that stores something at its calls that change files, and fills a real disk under it.

`./dev tier4 faults` runs this in a mount namespace of its own, with strace.
"""

import collections
import os
import re
import shutil
import signal
import subprocess

from harness import CHAT, FIXTURES, PATIENCE_S, TreadleTest, command
from test_hub import NAME, MockHub

CHANGES = "write,pwrite64,ftruncate,fsync,rename,renameat,renameat2,link,linkat,symlink,mkdir,unlink,unlinkat,rmdir"
MOST_KILLS = 12  # for each kind of call
SIZES = 16  # of free space
PAGE = 4096


class Sweeps:
    """A subclass gives `run_command`, and `results`: the files that a whole run leaves."""

    def setUp(self):
        super().setUp()
        self.disk = self.folder / "disk"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16M", "tmpfs", self.disk], check=True)
        self.addCleanup(subprocess.run, ["umount", self.disk], check=True)
        self.environment |= {"HF_HOME": str(self.disk / "home"), "XDG_CACHE_HOME": str(self.disk / "cache")}
        self.prepare()
        self.before = self.contents()
        shutil.copytree(self.disk, self.folder / "before", symlinks=True)
        used = shutil.disk_usage(self.disk).used
        self.calls = collections.Counter(re.findall(r"^\d+ +(\w+)\(", self.traced()[1], re.MULTILINE))
        self.needed = shutil.disk_usage(self.disk).used - used
        self.after = self.contents()
        self.whole = self.results()
        self.assertTrue(self.whole)

    def prepare(self):
        """Makes what exists before the run."""

    def rerun_command(self):
        return self.run_command()

    def contents(self, pattern="**/*"):
        return {path: path.read_bytes() for path in self.disk.glob(pattern) if path.is_file()}

    def traced(self, *options):
        log = self.folder / "strace.log"
        strace = ["strace", "-f", "-o", log, "-e", f"trace={CHANGES}", *options]
        result = subprocess.run(
            strace + command(*self.run_command()), env=self.environment, capture_output=True, timeout=PATIENCE_S
        )
        return result.returncode, log.read_text(errors="replace")

    def start_again(self):
        for path in self.disk.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(self.folder / "before", self.disk, symlinks=True, dirs_exist_ok=True)

    def assert_nothing_lost(self):
        now = self.contents()
        for path, old in self.before.items():
            self.assertTrue(now.get(path) in (old, self.after[path]), f"{path} is neither the old file nor the new")
        for path, left in self.results().items():
            self.assertTrue(left in (self.before.get(path), self.whole[path]), f"{path} is not whole")
        self.treadle(*self.rerun_command())
        self.assertTrue(self.results() == self.whole, "the rerun has other results")

    def test_kill(self):
        kills = 0
        for call, count in self.calls.items():
            for turn in sorted({1 + i * (count - 1) // (MOST_KILLS - 1) for i in range(MOST_KILLS)}):
                with self.subTest(call=call, turn=turn):
                    self.start_again()
                    kills += self.traced("-e", f"inject={call}:signal=KILL:when={turn}")[0] == -signal.SIGKILL
                    self.assert_nothing_lost()
        self.assertGreater(kills, 2)

    def test_full_disk(self):
        refusals = 0
        filler = self.disk / "filler"
        most = max(self.needed, *map(len, self.whole.values()))
        for free in sorted({most * i // SIZES // PAGE * PAGE for i in range(SIZES + 1)}):
            with self.subTest(free=free):
                self.start_again()
                with filler.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.disk).free - free)
                result = subprocess.run(
                    command(*self.run_command()), env=self.environment, capture_output=True, timeout=PATIENCE_S
                )
                filler.unlink()
                if result.returncode == 0:
                    self.assertTrue(self.results() == self.whole, "it reports success without its results")
                else:
                    refusals += 1
                    self.assertEqual(result.returncode, 1)
                    self.assertRegex(result.stderr.decode(), "(?i)space|disk")
                self.assert_nothing_lost()
        self.assertGreater(refusals, 0)


class Pull(Sweeps, MockHub):
    def run_command(self):
        return ["pull", NAME]

    def results(self):
        return self.contents("home/hub/*/snapshots/*/*")


class ConvertToGguf(Sweeps, TreadleTest):
    output = "model.gguf"
    flags = ("--quantize", "q4_0")

    def prepare(self):
        self.treadle("convert", CHAT, self.disk / self.output)

    def run_command(self):
        return ["convert", CHAT, self.disk / self.output, *self.flags, "--threads", 1]

    def results(self):
        return self.contents(self.output)


class ConvertToApr(ConvertToGguf):
    output = "model.apr"


class Calibrate(ConvertToGguf):
    text = FIXTURES.parent.parent / "LICENSE"
    flags = ("--quantize", "q4_0", "--calibration", text, "--calibration-tokens", 512)


class ConvertToFolder(Sweeps, TreadleTest):
    def run_command(self):
        return ["convert", CHAT, self.disk / "model", "--threads", 1]

    def rerun_command(self):
        return self.run_command() + ["--replace"] * (self.disk / "model/config.json").exists()

    def results(self):
        return self.contents("model/[a-z]*")


class Train(Sweeps, TreadleTest):
    def run_command(self):
        data = ["--data", FIXTURES / "train/chats.jsonl", "--lora", 4, "--steps", 3, "--batch-tokens", 128]
        return ["train", CHAT, *data, "--save-every", 1, "--threads", 1, "--output", self.disk / "adapter"]

    def rerun_command(self):
        saved = (self.disk / "adapter/checkpoint/state.safetensors").exists()
        return self.run_command() + ["--resume"] * saved

    def results(self):
        return self.contents("adapter/adapter_*")


class Fit(Sweeps, TreadleTest):
    def fit(self, algorithm):
        return ["fit", algorithm, FIXTURES / "ml/wine.csv", "--target", "target", "--output", self.disk / "model.apr"]

    def prepare(self):
        self.treadle(*self.fit("tree"))

    def run_command(self):
        return self.fit("forest")

    def results(self):
        return self.contents("model.apr")

"""Completion, by pressing Tab in a real bash and a real zsh."""

import os
import re
import shlex
from pathlib import Path

from harness import BINARY, Terminal, TreadleTest

# What is typed, with a tab, and the arguments that the program would then get.
CASES = [
    ("tok\t", "tokenize"),
    ("--vers\t", "--version"),
    ("run m --max-t\t", "run m --max-tokens"),
    ("run m --device cp\t", "run m --device cpu"),
    ("run m --device=cp\t", "run m --device=cpu"),
    ("run m --quantize q8\t", "run m --quantize q8_0"),
    ("run m --draft lo\t", "run m --draft lookup"),
    ("run my\t", "run 'my $model.gguf'"),
    ("run 'my\t", "run 'my $model.gguf'"),
    ("run my\\ \t", "run 'my $model.gguf'"),
    ("run --threads 2 --json ta\t", "run --threads 2 --json table.csv"),
    ("run m --prompt 'a b' --json-schema=ta\t", "run m --prompt 'a b' --json-schema=table.csv"),
    ("run m --prompt ta\t", "run m --prompt ta"),
    ("run m --adapter t\tx", "run m --adapter tuned/x"),
    ("run owner/\t", "run owner/repo:q4_k_m"),
    ("rm owner/repo:q\t", "rm owner/repo:q4_k_m"),
    ("rm ta\t", "rm ta"),
    ("serve a b ta\t", "serve a b table.csv"),
    ("fit boo\tta\t", "fit boosting table.csv"),
    ("fit ta\t", "fit ta"),
    ("fly ta\t", "fly ta"),
]


class Completion(TreadleTest):
    def setUp(self):
        super().setUp()
        repository = self.folder / "hub/models--owner--repo"
        files = {"work/my $model.gguf": "", "work/table.csv": "", "work/tuned/adapter_config.json": ""}
        files |= {repository / "refs/main": "a" * 40, repository / "snapshots" / ("a" * 40) / "m-Q4_K_M.gguf": "GGUF"}
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.environment |= {"HOME": str(self.folder), "HF_HUB_CACHE": str(self.folder / "hub"), "INPUTRC": os.devnull}
        self.environment["PATH"] = f"{Path(BINARY).resolve().parent}:{os.environ['PATH']}"

    def check(self, shell, setup):
        terminal = Terminal(shell, self.environment)
        self.addCleanup(terminal.close)
        # Completing asks the real program, and running the line only shows its arguments.
        show = """case $1 in __complete) command treadle "$@";; *) printf '<%s>' "$@"; echo '='=;; esac"""
        terminal.send(f"cd ~/work; {setup}; treadle() {{ {show}; }}; PS1='> '; echo rea'dy'\n")
        terminal.expect(rb"ready")
        for typed, expected in CASES:
            with self.subTest(typed):
                terminal.expect(rb"> ")
                terminal.send(f"treadle {typed}\n")
                shown = terminal.expect(rb"((?:<[^<>]*>)+)==")[1].decode()
                self.assertEqual(re.findall("<(.*?)>", shown), shlex.split(expected))

    def test_bash(self):
        self.check(["bash", "--norc", "-i"], "source <(treadle completion bash)")

    def test_zsh(self):
        self.check(["zsh", "-f", "-i"], "autoload compinit; compinit -u -D; source <(treadle completion zsh)")

    def test_zsh_finds_the_script_as_a_file(self):
        (self.folder / "_treadle").write_bytes(self.treadle("completion", "zsh").stdout)
        self.check(["zsh", "-f", "-i"], "fpath=(~ $fpath); autoload compinit; compinit -u -D")

    def test_every_command_and_flag_of_the_help_is_offered(self):
        def offered(*words):
            return {line.split("\t")[0] for line in self.treadle("__complete", *words).stdout.decode().splitlines()[1:]}

        commands = re.findall(r"^  ([a-z][\w-]*) ", self.treadle("--help").stdout.decode(), re.MULTILINE)
        self.assertIn("train", commands)
        self.assertEqual(offered(""), set(commands))
        for name in commands:
            flags = re.findall(r"^  (?:-h,)?(--[\w-]+)", self.treadle(name, "--help").stdout.decode(), re.MULTILINE)
            self.assertEqual(offered(name, "--"), set(flags), name)

    def test_another_shell_is_refused(self):
        self.assert_refused(["completion", "fish"], "bash, zsh", status=2)

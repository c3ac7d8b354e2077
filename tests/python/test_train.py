"""treadle.train, against the command, whose own tests hold it to PyTorch."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from models import CHAT, EXPECTED, FIXTURES, GREEDY, QUESTION, command_json

import treadle

CHATS = FIXTURES / "train/chats.jsonl"
ADAPTER = "adapter_model.safetensors"
RUN = {"lora": 4, "steps": 12, "batch_tokens": 128, "learning_rate": 0.01, "threads": 1}
RUN |= {"seed": 3, "warmup": 2, "weight_decay": 0.1, "clip": 0.5, "schedule": "linear", "optimizer": "lamb"}
RUN |= {"held_out": 0.2, "eval_every": 5, "pass_tokens": 64}


@pytest.fixture(scope="module")
def by_command(tmp_path_factory):
    flags = [part for key, value in RUN.items() for part in ("--" + key.replace("_", "-"), value)]
    return command_json("train", CHAT, "--data", CHATS, "--output", tmp_path_factory.mktemp("run") / "out", *flags)


def same_adapter(folder, by_command):
    return (folder / ADAPTER).read_bytes() == Path(by_command["output"], ADAPTER).read_bytes()


def test_it_trains_the_commands_adapter(tmp_path, by_command):
    steps = []
    result = treadle.train(CHAT, CHATS, tmp_path / "out", on_step=steps.append, **RUN)
    assert result.losses == [step.loss for step in steps] == by_command["losses"]
    assert [(step.step, step.steps) for step in steps] == [(index + 1, 12) for index in range(12)]
    assert result.held_out_losses == {each["step"]: each["loss"] for each in by_command["held_out_losses"]} != {}
    assert same_adapter(tmp_path / "out", by_command)
    assert treadle.Model(CHAT, adapter=result.output).chat(QUESTION, **GREEDY).tokens != EXPECTED["tokens"]


def test_an_exception_in_the_callback_leaves_a_checkpoint_to_resume(tmp_path, by_command):
    with pytest.raises(ZeroDivisionError):
        treadle.train(CHAT, CHATS, tmp_path / "out", on_step=lambda step: 1 / (step.step - 4), **RUN)
    steps = []
    treadle.train(CHAT, CHATS, tmp_path / "out", resume=True, on_step=steps.append, **RUN)
    assert steps[0].step == 5
    assert same_adapter(tmp_path / "out", by_command)


def test_ctrl_c_leaves_a_checkpoint(tmp_path):
    program = "import signal, sys, treadle; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += "treadle.train(*sys.argv[1:], lora=2, steps=10**6, threads=1, on_step=lambda _: print(flush=True))"
    command = [sys.executable, "-B", "-c", program, CHAT, CHATS, tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")
    assert (tmp_path / "out/checkpoint/state.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"steps": 1, "epochs": 1}, treadle.InvalidArgumentError, "not both"),
        ({"learning_rate": float("nan")}, treadle.InvalidArgumentError, "learning_rate"),
        ({"optimizer": "luck"}, treadle.InvalidArgumentError, "luck"),
        ({"precision": "bf16"}, treadle.UnsupportedError, "cpu has no --precision bf16"),
        ({"rank": 4}, TypeError, "'rank'"),
        ({"on_step": 3}, TypeError, "on_step"),
        ({"learning_rate": 1e30, "clip": 0, "steps": 9, "threads": 1}, treadle.NumericError, "finite"),
    ],
)
def test_refusals(tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        treadle.train(CHAT, CHATS, tmp_path / "out", **options)


def test_two_ranks_train_together(tmp_path):
    if not Path(os.environ["TREADLE_BINARY"]).with_name("libtreadle_mpi.so").exists():
        pytest.skip("built without Open MPI")
    launch = "mpirun --allow-run-as-root --oversubscribe --bind-to none --host localhost:2 -n 2 --mca pml ob1"
    launch += " --mca btl self,vader --mca oob_tcp_if_include lo --mca plm isolated"
    launch += " --mca btl_vader_single_copy_mechanism none"
    program = """if True:
        import sys, treadle
        ranks = treadle.train(*sys.argv[1:], lora=2, steps=2, threads=1).ranks
        try:
            treadle.train(*sys.argv[1:], lora=2, steps=2, threads=1)
        except treadle.UnsupportedError:
            sys.stdout.write(f"{ranks} once\\n")
    """
    command = [*launch.split(), sys.executable, "-B", "-c", program, CHAT, CHATS, tmp_path / "out"]
    assert subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout == b"2 once\n" * 2

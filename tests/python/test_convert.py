"""treadle.convert, against the command and PEFT."""

import signal

import pytest
from models import CHAT, FIXTURES, PEFT, QUESTION, command_json, run_python

import treadle

CHATS = FIXTURES / "train/chats.jsonl"


@pytest.mark.parametrize(
    "options",
    [
        {"quantize": "q8_0"},
        {"quantize": "q4_0", "calibration": CHATS, "calibration_tokens": 200},
        {"target_size": 70_000, "calibration": CHATS, "calibration_tokens": 200},
    ],
)
def test_it_writes_the_commands_file(tmp_path, options):
    flags = [part for key, value in options.items() for part in ("--" + key.replace("_", "-"), value)]
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    printed = command_json("convert", CHAT, theirs, "--threads", 1, *flags)
    assert treadle.convert(CHAT, ours, threads=1, **options) == treadle.ConvertResult(**printed)
    assert ours.read_bytes() == theirs.read_bytes()
    assert printed["bytes"] == ours.stat().st_size <= options.get("target_size", 10**6)


def test_a_merged_adapter_answers_as_peft_does(tmp_path):
    result = treadle.convert(CHAT, tmp_path / "merged", adapter=FIXTURES / "adapters/pirate")
    assert 0 < result.kl_divergence < 1e-3 * result.base_kl_divergence
    answer = treadle.Model(tmp_path / "merged").chat(QUESTION, temperature=0, max_tokens=8)
    assert answer.tokens == PEFT["pirate"]["tokens"]
    with pytest.raises(treadle.Error, match="replace"):
        treadle.convert(CHAT, tmp_path / "merged")
    widened = treadle.convert(CHAT, tmp_path / "merged", quantize="f32", replace=True)
    assert widened.bits_per_weight == pytest.approx(32, abs=0.1)  # the norms keep their format


@pytest.mark.parametrize("options", [{"quantize": "q9"}, {"calibration_tokens": 5}, {"target_size": 10}])
def test_a_refusal_writes_nothing(tmp_path, options):
    with pytest.raises(treadle.Error):
        treadle.convert(CHAT, tmp_path / "out.gguf", **options)
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_during_calibration_leaves_nothing(tmp_path):
    (tmp_path / "long.txt").write_text("".join(f"Line {index} of many.\n" for index in range(50_000)))
    program = """
    import os, signal, sys, threading, treadle
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    treadle.convert(*sys.argv[1:3], quantize="q4_0", calibration=sys.argv[3], calibration_tokens=10**6, threads=1)
    """
    run_python(program, CHAT, tmp_path / "out.gguf", tmp_path / "long.txt", status=-signal.SIGINT)
    assert [path.name for path in tmp_path.iterdir()] == ["long.txt"]


def test_an_apr_model_and_a_gguf_adapter_answer_as_peft_does(tmp_path):
    treadle.convert(CHAT, tmp_path / "model.apr")
    treadle.convert(CHAT, tmp_path / "pirate.gguf", adapter=FIXTURES / "adapters/pirate", adapter_only=True)
    model = treadle.Model(tmp_path / "model.apr", adapter=tmp_path / "pirate.gguf")
    assert model.chat(QUESTION, temperature=0, max_tokens=8).tokens == PEFT["pirate"]["tokens"]

"""Wrong arguments, dropped objects, threads, signals, forks and exits."""

import gc
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from models import CHAT, EXPECTED, FIXTURES, GREEDY, QUESTION, copy_of_chat, run_python

import treadle

CIRCLE = {}
CIRCLE["properties"] = CIRCLE


@pytest.fixture(scope="module")
def model():
    return treadle.Model(CHAT, threads=2)


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """Under ignore_eos, its answer takes many minutes."""
    return copy_of_chat(tmp_path_factory.mktemp("endless"), max_position_embeddings=500_000)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda _: treadle.Model("/absent/model.gguf"), treadle.NotFoundError, "absent"),
        (lambda _: treadle.Model(f"{CHAT}\0x"), treadle.InvalidArgumentError, "null"),
        (lambda _: treadle.Model(3), ValueError, "model must be a string"),
        (lambda _: treadle.Model(CHAT, quantize="q9"), treadle.InvalidArgumentError, "q8_0"),
        (lambda _: treadle.Model(CHAT, device="abacus"), treadle.InvalidArgumentError, "abacus"),
        (lambda _: treadle.Model(CHAT, device="webgpu", deterministic=True), treadle.UnsupportedError, "determin"),
        (lambda _: treadle.Model(CHAT, threads=0), treadle.InvalidArgumentError, "threads"),
        (lambda _: treadle.Model(CHAT, thread=1), TypeError, "'thread'"),
        (lambda _: treadle.Model(CHAT, on_note=lambda note: 1 / 0), ZeroDivisionError, "zero"),
        (lambda model: model.generate(None), ValueError, "prompt"),
        (lambda model: model.generate(b"bytes"), TypeError, "bytes"),
        (lambda model: model.generate([1.5]), ValueError, "integer"),
        (lambda model: model.generate([10**6]), treadle.InvalidArgumentError, "1000000"),
        (lambda model: model.generate([10**30]), treadle.InvalidArgumentError, "64 bits"),
        (lambda model: model.generate("\ud800"), UnicodeError, "surrogate"),
        (lambda model: model.generate("a b " * 999), treadle.LimitError, "context"),
        (lambda model: model.generate("a", max_token=3), TypeError, "'max_token'"),
        (lambda model: model.generate("a", tools=[]), TypeError, "'tools'"),
        (lambda model: model.generate("a", temperature=float("nan")), ValueError, "temperature"),
        (lambda model: model.generate("a", temperature="hot"), ValueError, "temperature"),
        (lambda model: model.generate("a", schema=CIRCLE), treadle.LimitError, "holds itself"),
        (lambda model: model.generate("a", schema={"type": "tea"}), treadle.InvalidArgumentError, "#/type"),
        (lambda model: model.generate("a", schema=dict), TypeError, "type"),
        (lambda model: model.generate_batch("abc"), TypeError, "list"),
        (lambda model: model.chat([]), treadle.InvalidArgumentError, "at least one"),
        (lambda model: model.chat([{"content": "a"}]), ValueError, r"messages\[0\].role"),
        (lambda model: model.chat([{"role": "user", "text": "a"}]), ValueError, 'no "content"'),
        (lambda model: model.chat("a", tools=[{"name": "a", "input_schema": {}}]), ValueError, "input_schema"),
        (lambda model: model.chat("a", tools=[print]), TypeError, "function"),
        (lambda model: model.chat_batch(["a", "a b " * 999]), treadle.LimitError, "context"),
        (lambda model: model.tokenizer.decode([-1]), treadle.InvalidArgumentError, "-1"),
        (lambda model: model.tokenizer.encode(None), TypeError, "incompatible"),
        (lambda _: treadle.Model(FIXTURES / "encoders/bert").embed([1]), TypeError, "incompatible"),
    ],
)
def test_a_wrong_argument_is_a_typed_error_and_the_model_goes_on(model, call, error, words):
    with pytest.raises(error, match=words):
        call(model)
    assert model.chat(QUESTION, **GREEDY).tokens == EXPECTED["tokens"]


def test_a_damaged_file_is_invalid_data(tmp_path):
    weights = copy_of_chat(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(treadle.InvalidDataError, match="model.safetensors"):
        treadle.Model(weights.parent)


def test_a_stream_outlives_its_model():
    model = treadle.Model(CHAT, threads=2)
    stream, tokenizer = model.chat(QUESTION, stream=True, **GREEDY), model.tokenizer
    first = next(stream)
    del model
    gc.collect()
    assert tokenizer.decode(piece.token for piece in [first, *stream]) == EXPECTED["text"]


def test_a_dropped_stream_is_cancelled(model):
    streams = [model.chat(QUESTION, stream=True, ignore_eos=True) for _ in range(3)]
    next(streams[0])
    assert model._engine.unfinished() == 3
    del streams[:2]
    assert model._engine.unfinished() == 1


def test_threads_share_a_model_and_even_a_stream(model):
    def ask(index):
        next(model.chat(QUESTION, stream=True, seed=index))  # dropped while others compute
        return [piece.token for piece in model.chat(QUESTION, stream=True, **GREEDY)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(24))) == [EXPECTED["tokens"]] * 24
        stream = model.chat(QUESTION, stream=True, **GREEDY)
        shares = pool.map(lambda _: [piece.token for piece in stream], range(4))
        assert sorted(token for share in shares for token in share) == sorted(EXPECTED["tokens"])


def test_python_runs_while_a_thread_generates_and_can_stop_it(endless):
    model = treadle.Model(endless, threads=1)
    stream, results = model.chat(QUESTION, stream=True, ignore_eos=True), []
    thread = threading.Thread(target=lambda: results.append(stream.result()), daemon=True)
    thread.start()
    time.sleep(0.1)
    assert model.chat(QUESTION, **GREEDY).tokens == EXPECTED["tokens"]
    stream.close()
    thread.join(60)
    assert results[0].finish_reason == "cancelled"


INTERRUPTED = """
    import os, signal, sys, threading, treadle
    def interrupted(call):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            call()
        except KeyboardInterrupt as error:
            sys.last_value = error  # as at a prompt, which keeps the call's frames alive
            print("interrupted")
    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def test_ctrl_c_ends_generating_and_embedding_and_the_models_go_on(endless):
    program = """
    model, bert = treadle.Model(sys.argv[1], threads=1), treadle.Model(sys.argv[2], threads=1)
    interrupted(lambda: model.chat_batch(["a", "b"], ignore_eos=True))
    print(model._engine.unfinished(), *model.chat(sys.argv[3], temperature=0, max_tokens=3).tokens)
    before = bert.embed("a").tolist()
    interrupted(lambda: [bert.embed(["a b c " * 9] * 20_000) for _ in range(1000)])
    print(bert.embed("a").tolist() == before)
    """
    printed = run_python(INTERRUPTED + program, endless, FIXTURES / "encoders/bert", QUESTION).split()
    assert printed == ["interrupted", "0", *map(str, EXPECTED["tokens"][:3]), "interrupted", "True"]


def test_ctrl_c_ends_a_download_that_stalls(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        program = "    interrupted(lambda: treadle.Model('owner/repo', on_note=print))"
        assert run_python(INTERRUPTED + program) == "interrupted\n"  # before a note of any timeout


@pytest.mark.skipif("tsan" in os.environ.get("LD_PRELOAD", ""), reason="it allows no new threads after a fork")
def test_a_forked_process_uses_and_drops_the_model():
    program = """
    import os, sys, treadle
    model = treadle.Model(sys.argv[1], threads=3)
    stream = model.chat(sys.argv[2], stream=True, temperature=0, max_tokens=4)
    next(stream)
    if os.fork() == 0:
        print(*stream.result().tokens, len(os.listdir("/proc/self/task")), flush=True)
        other = treadle.Model(sys.argv[1], threads=3)
        del model, stream
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]), *stream.result().tokens)
    """
    tokens = EXPECTED["tokens"][:4]
    assert run_python(program, CHAT, QUESTION).split() == list(map(str, [*tokens, 3, 7, *tokens]))


BUSY = """
    import os, sys, threading, time, treadle
    model = treadle.Model(sys.argv[1], threads=2)
    stream = model.chat("a", stream=True, ignore_eos=True)
    threading.Thread(target=stream.result, daemon=True).start()
    time.sleep(0.3)
"""


def test_a_fork_amid_work_gets_an_error_and_no_deadlock(endless):
    program = """
    if os.fork() == 0:
        try:
            model.chat("a")
        except treadle.UnsupportedError as error:
            print("spawn" in str(error))
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(BUSY + program, endless).split() == ["True", "7"]


@pytest.mark.parametrize(
    "work",
    [
        "[None for _ in model.chat('b', stream=True, ignore_eos=True)]",
        "[treadle.Model(sys.argv[1], on_note=lambda note: time.sleep(0.001)) for _ in iter(int, 1)]",
        "treadle.train(sys.argv[1], *sys.argv[2:], lora=2, steps=10**6, on_step=lambda step: time.sleep(0.001))",
    ],
)
def test_exit_with_work_in_flight_keeps_its_status_and_output(endless, tmp_path, work):
    program = f"""
    threading.Thread(target=lambda: {work}, daemon=True).start()
    time.sleep(0.3)
    print("bye")
    sys.exit(5)
    """
    assert run_python(BUSY + program, endless, FIXTURES / "train/chats.jsonl", tmp_path / "out", status=5) == "bye\n"

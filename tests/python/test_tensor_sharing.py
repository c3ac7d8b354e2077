"""DLPack with NumPy, and tensors among threads. tests/python/with_pytorch.py does the same with PyTorch."""

import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import run_python

import treadle
from treadle import nn, optim

DTYPES = [dtype.name for dtype in treadle.DType if dtype is not treadle.bfloat16]
VIEWS = [np.s_[...], np.s_[1:, ::2], np.s_[:, 1], np.s_[1, 2, ...], np.s_[:, None], np.s_[:0]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_memory_goes_both_ways_without_a_copy(dtype):
    whole = np.arange(12).reshape(3, 4).astype(dtype)
    for array in [whole.T, whole[::-1][:1], *(whole[view] for view in VIEWS)]:
        x = treadle.from_dlpack(array)
        assert (x.dtype.name, x.shape, x.tolist()) == (dtype, array.shape, array.tolist())
        for back in (np.from_dlpack(x), np.asarray(x), x.numpy()):
            assert back.tolist() == array.tolist()
            assert array.size == 0 or back.ctypes.data == array.ctypes.data


def test_a_write_on_either_side_is_seen_on_the_other():
    x = treadle.zeros((2, 3))
    column = x[:, 1].numpy()
    column[1] = 5
    x[0] = 2
    assert (x.tolist(), column.tolist()) == ([[2, 2, 2], [0, 5, 0]], [2, 5])
    for copy in (np.array(x), np.from_dlpack(x, copy=True), treadle.tensor(x.numpy()).numpy()):
        assert not np.shares_memory(copy, x.numpy())


def test_numpys_functions_take_tensors():
    x = treadle.tensor([1.0, 3.0])
    assert (np.sum(x), np.mean(a=x), np.concatenate([x, x]).tolist(), np.square(x).tolist()) == (
        4,
        2,
        [1, 3] * 2,
        [1, 9],
    )


def test_memory_lives_as_long_as_either_side_and_no_longer():
    array = np.arange(1e6)
    alive = weakref.ref(array)
    view = treadle.from_dlpack(array)[10:]
    del array
    back = view.numpy()
    unused = view.__dlpack__(max_version=(1, 0))
    del view
    gc.collect()
    assert alive() is not None and back[-1] == 999_999
    del back
    assert alive() is not None
    del unused
    assert alive() is None


def test_the_tape_keeps_a_producer_alive():
    w = treadle.ones(100_000, "float64").requires_grad_()
    loss = (w * treadle.from_dlpack(np.arange(1e5))).sum()
    np.full(100_000, -1.0)
    loss.backward()
    assert w.grad.tolist() == list(range(100_000))


def test_read_only_memory_stays_so(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4, "float32"))
    for array in (np.load(tmp_path / "x.npy", mmap_mode="r"), np.broadcast_to(np.float32(1), 4)):
        x = treadle.from_dlpack(array)
        assert (x + x).tolist() == [2] * 4 and not x.writeable and not x[1:].numpy().flags.writeable
        with pytest.raises(ValueError, match="read-only"):
            x[0] = 2
        with pytest.raises(ValueError, match="read-only"):
            optim.SGD([x.requires_grad_()])
        with pytest.raises(BufferError, match="too old"):
            x.detach().__dlpack__()


def test_data_needs_only_the_alignment_of_its_values():
    values = np.random.RandomState(0).rand(1 + 64 * 64).astype("float32")[1:].reshape(64, 64)
    x = treadle.from_dlpack(values)
    np.testing.assert_allclose(nn.functional.linear(x, x) + x @ x, values @ values.T + values @ values, rtol=1e-5)


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.arange(4.0)[::-1], "negative stride"),
        (np.frombuffer(bytearray(range(33)), "int64", offset=1), "not aligned to 8"),
        (np.arange(4, dtype=">f4"), "byte order"),
        (np.ones(4, "i4,i1")["f0"], "stride"),
    ],
)
def test_what_cannot_be_shared_can_be_copied(array, words):
    with pytest.raises(BufferError, match=words):
        treadle.from_dlpack(array)
    assert treadle.asarray(array).tolist() == treadle.tensor(array).tolist() == array.tolist()


class Producer:
    """One from before DLPack 1.0, which always gives the same capsule."""

    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self):
        return self.capsule


def test_a_capsule_serves_once():
    producer = Producer(treadle.arange(3).__dlpack__())
    assert treadle.from_dlpack(producer).tolist() == [0, 1, 2]
    for bad in (producer, Producer(object())):
        with pytest.raises(BufferError, match="capsule"):
            treadle.from_dlpack(bad)


def test_other_refusals_say_what_to_do():
    with pytest.raises(BufferError, match="unsigned integers of 32 bits"):
        treadle.from_dlpack(np.ones(2, "uint32"))
    with pytest.raises(BufferError, match="detach"):
        treadle.tensor([1.0], requires_grad=True).numpy()
    with pytest.raises(BufferError, match="astype"):
        treadle.ones(2, "bfloat16").numpy()
    with pytest.raises(TypeError, match="treadle.tensor"):
        treadle.from_dlpack([1, 2])


def test_threads_add_to_one_gradient():
    w = treadle.ones(20_000).requires_grad_()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (w * 2).sum().backward(), range(200)))
    assert set(w.grad.tolist()) == {400}


def test_only_one_thread_gets_a_tape():
    def backward(loss):
        try:
            return loss.backward() is None
        except treadle.InvalidArgumentError:
            return False

    with ThreadPoolExecutor(4) as pool:
        for _ in range(30):
            w = treadle.ones(20_000).requires_grad_()
            assert sum(pool.map(backward, [(w * w).sum()] * 4)) == 1
            assert set(w.grad.tolist()) == {2}


def test_threads_that_train_one_model_get_errors_at_worst():
    model = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm(64), nn.Dropout(), nn.Linear(64, 1))
    optimizer = optim.AdamW(model.parameters())
    data = np.ones((32, 64), "float32")

    def train(step):
        try:
            x = treadle.from_dlpack(data)
            x[step % 32] = step
            optimizer.zero_grad()
            model(x).sum().backward()
        except treadle.InvalidArgumentError as error:
            assert "changed in place" in str(error)
        optimizer.step()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, range(200)))
    assert optimizer.state_dict()["0.steps"].item() == 200


def test_no_grad_holds_for_its_own_thread():
    w = treadle.ones(1).requires_grad_()
    with treadle.no_grad(), ThreadPoolExecutor(1) as pool:
        assert not (w * 2).requires_grad and not treadle.is_grad_enabled()
        assert pool.submit(lambda: (w * 2).requires_grad).result()
    assert (w * 2).requires_grad


def test_python_runs_while_an_op_does():
    """With switching put off, this thread gets to run only where the other lets go of the GIL."""
    x, order = treadle.ones((700, 700)), []
    worker = threading.Thread(target=lambda: order.append(("product", [x @ x for _ in range(20)])[0]))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        worker.start()
        order.append("python")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert order == ["python", "product"]


def run(program):
    source = f"import signal, threading, time, treadle, numpy\n{program}"
    return subprocess.run([sys.executable, "-B", "-c", source], capture_output=True, text=True, timeout=120)


def test_ctrl_c_stops_a_backward_pass():
    done = run("""
first, last = treadle.eye(400).requires_grad_(), treadle.eye(400).requires_grad_()
y = first
for _ in range(150):
    y = y @ last
loss = y.sum()
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.01)
try:
    loss.backward()
except KeyboardInterrupt:
    print(first.grad, (first * 2).sum().item())
""")
    assert (done.returncode, done.stdout) == (0, "None 800.0\n"), done.stderr


def test_exit_while_daemon_threads_compute():
    done = run("""
def work():
    while True:
        x = treadle.from_dlpack(numpy.ones((200, 200)))
        (x @ x).numpy()
kept = treadle.from_dlpack(numpy.ones(3)), treadle.ones(3).numpy()
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
""")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("back", ["x", "x.numpy()"])
def test_memory_that_went_to_and_fro_many_times_is_let_go(back):
    program = f"""
        import threading, weakref, numpy, treadle

        def go():
            array = numpy.ones(2)
            x, alive = treadle.from_dlpack(array), weakref.ref(array)
            for _ in range(10_000):
                x = treadle.from_dlpack({back})
            del array, x
            print(alive())

        threading.stack_size(1 << 18)
        threading.Thread(target=go).start()
    """
    assert run_python(program) == "None\n"

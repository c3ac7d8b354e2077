"""Reading and writing by index, beside NumPy, for seeded random indices."""

import random

import numpy as np
import pytest

import treadle


def random_item(draw, sizes):
    """One index, and how many dimensions it names. A few are out of range."""
    size = sizes[0]
    kind = draw.choice(["number", "slice", "slice", "array", "list", "mask", "new", "flag"])
    numbers = np.random.RandomState(draw.randrange(2**31))
    if kind == "number":
        return draw.randint(-size - 1, size), 1
    if kind == "slice":
        start, stop = (draw.choice([None, draw.randint(-size - 2, size + 2)]) for _ in range(2))
        return slice(start, stop, draw.choice([None, 1, 2, 3, -1, -2, 100])), 1
    if kind == "mask":
        shape = sizes[: draw.randint(1, 2)]
        return numbers.rand(*shape) < 0.5, len(shape)
    if kind in ("new", "flag"):
        return (None if kind == "new" else draw.random() < 0.8), 0
    indices = numbers.randint(-size, max(size, 1), draw.choice([(2,), (1,), (3, 1), (3, 2)]))
    return (indices.tolist() if kind == "list" else indices), 1


def random_case(seed):
    draw = random.Random(seed)
    shape = [draw.choice([0, 1, 2, 3, 3, 4, 4, 5, 5]) for _ in range(draw.randint(0, 4))]
    array = np.arange(np.prod(shape, dtype=int), dtype="float64").reshape(shape)
    if draw.random() < 0.3:
        array = array.T
    key, left, skipped = [], list(array.shape), False
    while left and draw.random() < 0.8:
        if not skipped and draw.random() < 0.15:
            key.append(...)
            left, skipped = left[draw.randint(0, len(left)) :], True
            continue
        item, named = random_item(draw, left)
        key.append(item)
        left = left[named:]
    return array, tuple(key + [slice(None)] * len(left) * skipped)


def valid_cases(count):
    for array, key in map(random_case, range(count)):
        try:
            yield array, key, array[key]
        except IndexError:
            with pytest.raises(IndexError):
                treadle.from_dlpack(array)[key]


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_reading():
    cases = list(valid_cases(3000))
    assert len(cases) > 2000
    for array, key, expected in cases:
        found = treadle.from_dlpack(array)[key].numpy()
        assert (found.shape, found.tolist()) == (expected.shape, expected.tolist()), (array.shape, key)


def test_writing():
    for array, key, part in valid_cases(3000):
        for values in (-1 - np.arange(part.size).reshape(part.shape), -7):
            expected, found = array.copy(order="K"), array.copy(order="K")
            expected[key] = values
            treadle.from_dlpack(found)[key] = values
            assert found.tolist() == expected.tolist(), (array.shape, key)


def test_gradients_of_reading_and_writing():
    """Each value of the array is its own place, so NumPy's result says where each gradient must go."""
    for array, key, part in valid_cases(600):
        places = array.astype(int)
        x = treadle.tensor(array, requires_grad=True)
        weights = np.arange(1.0, part.size + 1).reshape(part.shape)
        (x[key] * weights).sum().backward()
        sums = np.bincount(places[key].ravel(), weights.ravel(), array.size)
        assert x.grad.tolist() == sums[places].tolist(), (array.shape, key)

        values = treadle.tensor(array.size + weights - 1, requires_grad=True)
        y = x * 1
        y[key] = values
        origins = places.copy()
        origins[key] = values.detach().numpy()
        assert y.tolist() == origins.tolist()
        of_x, of_values = treadle.grad((y * (array + 1)).sum(), [x, values], allow_unused=True)
        sums = np.bincount(origins.ravel(), array.ravel() + 1, array.size + part.size)
        assert of_x.tolist() == sums[places].tolist(), (array.shape, key)
        assert of_values.numpy().ravel().tolist() == sums[array.size :].tolist(), (array.shape, key)


@pytest.mark.parametrize("dtype", list(treadle.DType))
def test_every_dtype_is_indexed(dtype):
    x = treadle.tensor([[1, 0, 1], [0, 0, 1]], dtype)
    x[treadle.tensor([1]), ::-2] = [0, 1]
    x[0, 1] = 1
    assert x[[1, 0]][:, ::-1].tolist() == [[0, 0, 1], [1, 1, 1]]


def test_slices_are_views_and_single_values_are_not():
    x = treadle.arange(6).reshape(2, 3)
    x[:, 1][...] = 9
    x[1][::2][1] = 8
    x[0, 0], x[0, 2] = x[0, 2], x[0, 0]
    assert x.tolist() == [[2, 9, 0], [3, 9, 8]]


def test_values_may_overlap_their_target():
    array = np.arange(50_000)
    treadle.from_dlpack(array)[1:] = treadle.from_dlpack(array)[:-1]
    assert array.tolist() == [0, *range(49_999)]


@pytest.mark.parametrize("key", [3, -4, 2**70, [0, 3], 1.5, "a", [0.5], (0, 0), (..., ...), [True], np.array([2**40])])
def test_a_bad_index_changes_nothing(key):
    x = treadle.arange(3)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 7
    assert x.tolist() == [0, 1, 2]


def test_what_cannot_be_written_is_refused():
    x = treadle.zeros(3)
    with pytest.raises(ValueError, match="broadcast"):
        x[:] = [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        treadle.broadcast_to(x, (2, 3))[0] = 1
    x.requires_grad = True
    for target in (x, x[1:], x.reshape(3, 1)):
        with pytest.raises(ValueError, match="parameter"):
            target[0] = 1
    with treadle.no_grad():
        x[0] = 1
        x -= 3
    assert x.tolist() == [-2, -3, -3] and x.requires_grad


def test_the_tape_notices_a_write():
    w = treadle.ones(3).requires_grad_()
    data = treadle.ones(3)
    loss = (w * data).sum()
    data[0] = 5
    with pytest.raises(ValueError, match="changed in place"):
        loss.backward()
    rows = treadle.zeros((2, 3))
    rows[0][:] = w  # only that view would have the gradient
    with pytest.raises(ValueError, match="through another Tensor"):
        rows.sum()

"""Gradients, layers and optimizers, beside PyTorch's recorded results."""

import copy
import pickle
from pathlib import Path

import networks
import numpy as np
import pytest

import treadle
from treadle import nn, optim
from treadle.nn import functional

RECORDED = np.load(Path(__file__).parents[1] / "fixtures/python/pytorch.npz")


@pytest.mark.parametrize("name", networks.CASES)
def test_values_gradients_and_steps_are_pytorchs(name):
    expected = {key: RECORDED[key] for key in RECORDED if key.startswith(f"{name}/")}
    networks.assert_alike(networks.outcome(treadle, name), expected)


def bars(random, count):
    """Noisy images with a horizontal (0) or a vertical (1) bar."""
    images, labels = random.normal(0, 0.3, (count, 1, 8, 8)).astype("float32"), random.randint(0, 2, count)
    for image, label in zip(images[:, 0], labels, strict=True):
        (image.T if label else image)[random.randint(8)] += 1
    return images, labels


def classifier():
    features = nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(4)
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.1), nn.Linear(24, 2))


def train(model, optimizer, steps):
    for step in steps:
        treadle.random.seed(step)
        images, labels = bars(np.random.RandomState(step), 16)
        optimizer.zero_grad()
        functional.cross_entropy(model(images), labels).backward()
        optimizer.step()


@pytest.mark.parametrize("method", [optim.AdamW, optim.Lamb, optim.Muon])
def test_a_convolutional_net_learns_and_resumes_bit_for_bit(method, tmp_path):
    treadle.random.seed(1)
    model = classifier()
    optimizer = method(model.parameters(), lr=0.03)
    train(model, optimizer, range(30))
    treadle.save(model.state_dict(), tmp_path / "model.safetensors")
    treadle.save(optimizer.state_dict(), tmp_path / "optimizer.safetensors")
    train(model, optimizer, range(30, 60))

    resumed = classifier()
    resumed_optimizer = method(resumed.parameters())
    resumed.load_state_dict(treadle.load(tmp_path / "model.safetensors"))
    resumed_optimizer.load_state_dict(treadle.load(tmp_path / "optimizer.safetensors"))
    train(resumed, resumed_optimizer, range(30, 60))

    images, labels = bars(np.random.RandomState(999), 200)
    logits = model.eval()(images)
    assert (logits.argmax(1) == labels).mean() > 0.95
    for other in (resumed.eval(), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert other(images).tolist() == logits.tolist()
        assert [type(x) for x in other.parameters()] == [nn.Parameter] * 6


def test_a_state_that_does_not_fit_changes_nothing():
    model = nn.Linear(2, 3)
    before = model.weight.tolist()
    for state, words in (
        ({"weight": np.ones((3, 2))}, "lacks bias"),
        ({"weight": np.ones((3, 2)), "bias": np.ones(1)}, r"bias is \(1,\) but must be \(3,\)"),
        ({"weight": np.ones((3, 2)), "bias": np.ones(3), "scale": 1}, "scale is unknown"),
    ):
        with pytest.raises(treadle.InvalidDataError, match=words):
            model.load_state_dict(state)
    assert model.weight.tolist() == before


def test_frozen_and_unused_parameters_stay():
    model = nn.ModuleList(nn.Linear(2, 2) for _ in range(3))
    optimizer = optim.AdamW(model.parameters())
    model[0].requires_grad_(False)
    before = [x.tolist() for x in model.parameters()]
    model[1](model[0](treadle.ones((1, 2)))).sum().backward()
    optimizer.step()
    assert [x.tolist() != old for x, old in zip(model.parameters(), before, strict=True)] == [0, 0, 1, 1, 0, 0]


def test_gradients_add_up_until_they_are_cleared():
    x = treadle.tensor([1.0, 2.0], requires_grad=True)
    y = x * x
    assert x.grad is None
    y.backward([1, 10], retain_graph=True)
    assert [part.tolist() for part in treadle.grad((3 * y).sum(), [x, y], retain_graph=True)] == [[6, 12], [3, 3]]
    y.to("cpu").sum().backward()
    assert x.grad.tolist() == [4, 44]
    x.grad = None
    with pytest.raises(ValueError, match="second|already|again"):
        y.sum().backward()
    assert x.grad is None


def test_dropout_draws_anew_and_keeps_the_mean():
    layer, x = nn.Dropout(0.25), treadle.ones(20_000)
    first, second = layer(x), layer(x)
    assert treadle.unique(first).tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).mean().item() == pytest.approx(0.25, abs=0.02)
    assert (first != second).any() and layer.eval()(x) is x


def test_starting_weights_have_their_deviation():
    shape = (200, 100)
    for weight, deviation in (
        (nn.Linear(100, 200).weight, 300**-0.5),
        (nn.init.xavier_uniform(shape), 150**-0.5),
        (nn.init.xavier_normal(shape, 2), 2 * 150**-0.5),
        (nn.init.kaiming_uniform(shape), 50**-0.5),
        (nn.init.kaiming_normal(shape), 50**-0.5),
        (nn.init.truncated_normal(shape), 0.8796),
        (nn.init.orthogonal(shape), 200**-0.5),
    ):
        assert weight.std().item() == pytest.approx(deviation, rel=0.03)


def test_a_schedule_warms_up_and_falls():
    schedule = optim.Schedule(1.0, 12, warmup_steps=2, floor=0.2)
    assert [schedule(step) for step in (0, 1, 7, 12)] == pytest.approx([0.5, 1, 0.6, 0.2])


def hiding_layers():
    model = nn.Module()
    model.layers = [nn.Linear(1, 1)]
    return list(model.parameters())


def attention_of(query, key):
    return functional.scaled_dot_product_attention(treadle.ones(query), treadle.ones(key), treadle.ones(key))


def changing_betas():
    optimizer = optim.Adam(nn.Linear(1, 1).parameters())
    optimizer.param_groups[0]["betas"] = (0.5, 0.5)
    optimizer.step()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (hiding_layers, "nn.ModuleList"),
        (changing_betas, 'Only "lr"'),
        (lambda: nn.Linear(3, 2)(treadle.ones((1, 4))), "last dimensions must match"),
        (lambda: nn.Linear(3, 2)(np.ones((1, 3))), "f64.*f32"),
        (lambda: nn.Embedding(3, 2)([3]), "3"),
        (lambda: nn.Embedding(3, 2)([0.5]), "must be integers"),
        (lambda: nn.Conv2d(3, 2, 3)(treadle.ones((1, 2, 5, 5))), "conv2d"),
        (lambda: functional.cross_entropy(treadle.ones((1, 3)), [3]), "3"),
        (lambda: attention_of((1, 1, 2, 4), (1, 2, 3, 4)), "1 heads must be a multiple of the key's 2"),
        (lambda: treadle.ones(1).backward(), "no parameter"),
        (lambda: treadle.ones(2).requires_grad_().backward(), "one value"),
        (lambda: treadle.arange(2).requires_grad_(), "must be floats"),
        (lambda: optim.SGD([]), "no parameters"),
        (lambda: optim.SGD([treadle.ones(1, "float64")]), "f32"),
        (lambda: optim.SGD([treadle.ones(1).requires_grad_() * 2]), "computed from"),
        (lambda: optim.SGD([{"params": [treadle.ones(1)], "betas": 1}]), "no option betas"),
        (lambda: optim.SGD([treadle.ones(1)], lr=-1), "learning rate"),
    ],
)
def test_a_mistake_is_explained(call, words):
    with pytest.raises(treadle.Error, match=words):
        call()


def test_no_parameter_is_lost_in_silence():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="Assign an nn.Parameter"):
        layer.weight = layer.weight * 2
    with treadle.no_grad():
        layer.weight *= 2
    layer.bias = None
    layer.register_buffer("later", None)
    assert list(layer.state_dict()) == ["weight"]
    layer.blocks = [{"inner": nn.Linear(2, 2)}]
    with pytest.raises(treadle.InvalidArgumentError, match="ModuleList"):
        list(layer.parameters())


@pytest.mark.parametrize(
    "call",
    [
        lambda: nn.Conv2d(1, 1, (3, 1, 2)),
        lambda: nn.Conv1d(1, 1, (3, 2)),
        lambda: nn.Conv2d(1, 1, 3, padding="same")(treadle.ones((1, 1, 4, 4))),
        lambda: functional.max_pool1d(treadle.ones((1, 1, 4)), (1, 2)),
    ],
)
def test_a_window_has_a_size_for_each_dimension(call):
    with pytest.raises(treadle.InvalidArgumentError, match="one for each"):
        call()

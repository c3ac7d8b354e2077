"""Networks and training steps that are written once, and run on Treadle or on PyTorch: `lib` is either package."""

import numpy as np


def draws(seed, *shape):
    return np.random.RandomState(seed).normal(size=shape).astype("float32")


def with_known_weights(lib, model):
    for seed, x in enumerate(model.parameters()):
        x.detach()[...] = lib.tensor(0.3 * draws(seed, *x.shape))
    return model


def transformer(lib):
    nn, functional = lib.nn, lib.nn.functional

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(11, 12)
            self.norm = nn.RMSNorm(12, 1e-6)
            self.qkv = nn.Linear(12, 36, bias=False)
            self.mlp = nn.Sequential(nn.LayerNorm(12), nn.Linear(12, 8), nn.GELU(), nn.Linear(8, 12), nn.SiLU())
            self.head = nn.Linear(12, 11)
            self.head.weight = self.tokens.weight

        def forward(self, ids):
            x = self.tokens(ids)
            heads = self.qkv(self.norm(x)).reshape(2, 5, 3, 3, 4)
            query, key, value = (heads[:, :, part].swapaxes(1, 2) for part in range(3))
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + mixed.swapaxes(1, 2).reshape(2, 5, 12)
            return self.head(x + self.mlp(x)).reshape(10, 11)

    ids = np.random.RandomState(0).randint(0, 11, (2, 6))
    return with_known_weights(lib, Transformer()), lib.tensor(ids[:, :-1]), lib.tensor(ids[:, 1:].ravel())


def convolutional(lib):
    nn = lib.nn
    model = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 4, (3, 2), (1, 2), (2, 1), (2, 1), groups=2), nn.GroupNorm(2, 4), nn.Tanh()),
        *(nn.AvgPool2d(2, 1), nn.Flatten(), nn.Linear(24, 3)),
    )
    return with_known_weights(lib, model), lib.tensor(draws(9, 5, 2, 8, 8)), lib.tensor([0, 2, 1, 1, 0])


def grouped(model):
    parameters = list(model.parameters())
    return [{"params": parameters[:2], "lr": 0.02, "weight_decay": 0}, {"params": parameters[2:]}]


OPTIMIZERS = {
    "sgd": lambda optim, model: optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.01, nesterov=True),
    "adam": lambda optim, model: optim.Adam(model.parameters(), 0.01, (0.8, 0.9), 1e-4),
    "adamw": lambda optim, model: optim.AdamW(grouped(model), 0.01, eps=1e-4, weight_decay=0.5),
    "adagrad": lambda optim, model: optim.Adagrad(model.parameters(), 0.05, initial_accumulator_value=0.1),
}


def training(lib, network, method):
    """The first gradients, and everything after four clipped steps with a falling rate."""
    model, x, target = network(lib)
    optimizer = OPTIMIZERS[method](lib.optim, model)
    clip = getattr(lib.optim, "clip_grad_norm_", None) or lib.nn.utils.clip_grad_norm_
    results = {}
    for step in range(4):
        optimizer.zero_grad()
        loss = lib.nn.functional.cross_entropy(model(x), target)
        loss.backward()
        if step == 0 and method == "sgd":
            results |= {f"gradient.{name}": p.grad * 1 for name, p in model.named_parameters()}
        results |= {f"loss.{step}": loss, f"norm.{step}": clip(model.parameters(), 0.7)}
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.8
    return results | dict(model.state_dict()) | {"evaluated": model.eval()(x)}


def assigning(lib, f, a, b):
    y = a * b
    y[:, 0] = b[:, 1] ** 2
    y[[1, 1], [2, 1]] += 3 * a[0, 1:3]
    y *= a
    return y


def attending(lib, f, query, key, **options):
    grouping = {"enable_gqa": True} if lib.__name__ == "torch" else {}
    return f.scaled_dot_product_attention(query, key, key * key, **options, **grouping)


def rotating(lib, f, x):
    if lib.__name__ != "torch":
        return f.rope(x, 100.0, offset=2)
    turns = lib.polar(lib.ones(1), lib.arange(2, 5)[:, None] * 100 ** -(lib.arange(2) / 2))
    turned = lib.complex(x[..., :2], x[..., 2:]) * turns
    return lib.cat([turned.real, turned.imag], -1)


def diverging(lib, f, a, b):
    if lib.__name__ != "torch":
        return f.kl_divergence(a, f.softmax(b))
    return f.kl_div(f.log_softmax(a, -1), f.softmax(b, -1), reduction="batchmean")


def focusing(lib, f, a):
    classes = lib.tensor([1, 3, 0])
    if lib.__name__ != "torch":
        return f.focal_loss(a, classes, gamma=1.5, alpha=0.5)
    each = f.cross_entropy(a, classes, reduction="none")
    return (0.5 * (1 - lib.exp(-each)) ** 1.5 * each).mean()


def contrasting(lib, f, a, b):
    if lib.__name__ != "torch":
        return f.info_nce(a, b, temperature=0.5)
    return f.cross_entropy(f.normalize(a) @ f.normalize(b).T / 0.5, lib.arange(3))


MASK = [[True, False, True], [False, False, False], [True, True, False]]
HEADS = [(2, 4, 3, 4), (2, 2, 3, 4)]
PAIR = [(3, 4), (3, 4)]
FUNCTIONS = {
    "arithmetic": (lambda lib, f, a, b: (a - 2) * b / (1 + a**2) + lib.exp(-abs(b)), [(3, 4), (4,)]),
    "reductions": (lambda lib, f, a: a.mean(0) * a.sum() + a.max() + lib.logsumexp(a, 0), [(3, 4)]),
    "choices": (lambda lib, f, a, b: lib.where(a > b, a, lib.clip(b, -0.5, 0.5))[b > -1], PAIR),
    "products": (lambda lib, f, a, b: lib.einsum("ij,kj->ik", a, b) @ a, PAIR),
    "linalg": (lambda lib, f, a, b: lib.linalg.solve(a, b) * lib.linalg.svdvals(a), [(3, 3), (3, 3)]),
    "fft": (lambda lib, f, a: abs(lib.fft.rfft(a)), [(2, 5)]),
    "assigning": (assigning, PAIR),
    "activations": (lambda lib, f, a: f.gelu(a.T, approximate="tanh") + f.sigmoid(a).T + f.relu(a.T), [(3, 4)]),
    "softmax": (lambda lib, f, a: f.softmax(a, 0) * f.log_softmax(a, -1), [(3, 4)]),
    "conv1d": (lambda lib, f, x, w, b: f.conv1d(x, w, b, 2, 1, 2, 2), [(2, 4, 9), (2, 2, 3), (2,)]),
    "pool1d": (lambda lib, f, x: f.max_pool1d(x, 3, 2, 1) + f.avg_pool1d(x, 3, 2, 1), [(2, 2, 7)]),
    "attention": (attending, HEADS),
    "masked": (lambda lib, f, q, k: attending(lib, f, q, k, attn_mask=lib.tensor(MASK), scale=0.3), HEADS),
    "biased": (lambda lib, f, q, k, bias: attending(lib, f, q, k, attn_mask=bias), [*HEADS, (3, 3)]),
    "crossed": (lambda lib, f, q, k: attending(lib, f, q, k, is_causal=True), [(1, 2, 3, 4), (1, 2, 5, 4)]),
    "rope": (rotating, [(2, 2, 3, 4)]),
    "errors": (lambda lib, f, a, b: f.mse_loss(a, b) + f.l1_loss(a, b, reduction="sum"), PAIR),
    "huber": (lambda lib, f, a, b: f.huber_loss(a, b, reduction="none", delta=0.5), PAIR),
    "smoothed": (lambda lib, f, a: f.cross_entropy(a, lib.tensor([1, -100, 3]), label_smoothing=0.1), [(3, 4)]),
    "kl": (diverging, PAIR),
    "focal": (focusing, [(3, 4)]),
    "info_nce": (contrasting, PAIR),
}


def differentiating(lib, name):
    function, shapes = FUNCTIONS[name]
    inputs = [lib.tensor(draws(seed, *shape), requires_grad=True) for seed, shape in enumerate(shapes)]
    y = function(lib, lib.nn.functional, *inputs)
    (y * lib.tensor(draws(7, *y.shape))).sum().backward()
    return {"value": y} | {f"gradient.{place}": x.grad for place, x in enumerate(inputs)}


CASES = {name: (differentiating, name) for name in FUNCTIONS}
CASES |= {
    f"{net.__name__}-{method}": (training, net, method) for net in (transformer, convolutional) for method in OPTIMIZERS
}


def outcome(lib, name):
    """The named arrays of one case."""
    run, *arguments = CASES[name]
    return {f"{name}/{key}": x.detach().numpy().copy() for key, x in run(lib, *arguments).items()}


def assert_alike(found, expected):
    assert sorted(found) == sorted(expected)
    for key, values in found.items():
        assert values.shape == expected[key].shape, key
        np.testing.assert_allclose(values, expected[key], rtol=1e-4, atol=1e-5, equal_nan=False, err_msg=key)

"""The `kernels` part of gpu_check.py: the bf16 product and causal attention beside PyTorch's, which it needs.

Both sides take turns, on normal random values that are not in L2. A figure is the median of the rounds.
"""

import importlib
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from programs import BUILD

ROUNDS = 5
ROUND_OPERATIONS = 1.5e13  # some 25 ms
INPUT_VALUES = 512_000_000


class Product(NamedTuple):
    rows: int
    inner: int
    columns: int
    a_transposed: bool = False
    b_transposed: bool = True


def training_products(tokens: int, inner: int, outer: int) -> list[Product]:
    """A linear layer, the gradient of its input and that of its weight."""
    return [
        Product(tokens, inner, outer),
        Product(tokens, outer, inner, False, False),
        Product(outer, tokens, inner, True, False),
    ]


PRODUCTS = {
    "8b": [
        Product(rows, inner, columns)
        for rows in (512, 4096)
        for inner, columns in ((4096, 6144), (4096, 4096), (4096, 28672), (14336, 4096))
    ],
    "GPT-2": [
        product
        for inner, outer in ((768, 2304), (768, 768), (768, 3072), (3072, 768))
        for product in training_products(32768, inner, outer)
    ],
}
ATTENTION = (2, 32, 8192, 128)  # sequences, heads, tokens, width


class Treadle:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def microseconds(self, kernel: str, sizes: tuple[int, ...], calls: int) -> float:
        assert self.process.stdin is not None and self.process.stdout is not None
        print(kernel, calls, *map(int, sizes), file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline() or sys.exit("bench/kernels failed"))


class PyTorch:
    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")
        self.values = self.torch.randn(INPUT_VALUES, dtype=self.torch.bfloat16, device="cuda")
        self.used = 0

    def next(self, *shape: int) -> Any:
        count = math.prod(shape)
        first = self.used if self.used + count <= INPUT_VALUES else 0
        self.used = first + count
        return self.values[first : self.used].view(shape)

    def microseconds(self, calls: list[Callable[[], object]]) -> float:
        for call in calls[-3:]:
            call()
        self.torch.cuda.synchronize()
        start = time.perf_counter()
        for call in calls:
            call()
        self.torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / len(calls)

    def product(self, sizes: Product, calls: int) -> float:
        def factor(rows: int, columns: int, transposed: bool) -> Any:
            return self.next(columns, rows).T if transposed else self.next(rows, columns)

        out = self.values.new_empty(sizes.rows, sizes.columns)
        a = (sizes.rows, sizes.inner, sizes.a_transposed)
        b = (sizes.inner, sizes.columns, sizes.b_transposed)
        return self.microseconds([partial(self.torch.mm, factor(*a), factor(*b), out=out) for _ in range(calls)])

    def attention(self, backend: str, calls: int) -> float:
        sequences, heads, tokens, width = ATTENTION
        inputs = [self.next(sequences, tokens, heads, width).transpose(1, 2) for _ in range(3)]
        attend = partial(self.torch.nn.functional.scaled_dot_product_attention, *inputs, is_causal=True)
        attention = importlib.import_module("torch.nn.attention")
        with attention.sdpa_kernel(getattr(attention.SDPBackend, backend)):
            return self.microseconds([attend] * calls)


def teraflops(operations: float, *sides: Callable[[int], float]) -> list[float]:
    calls = math.ceil(ROUND_OPERATIONS / operations)
    rounds = [[side(calls) for side in sides] for _ in range(ROUNDS)]
    return [operations / statistics.median(times) / 1e6 for times in zip(*rounds, strict=True)]


def compare_products(ours: Treadle, theirs: PyTorch) -> None:
    print(" rows  inner columns  transposed  TFLOP/s  cuBLAS")
    for name, products in PRODUCTS.items():
        ratios = []
        for sizes in products:
            sides = partial(ours.microseconds, "product", sizes), partial(theirs.product, sizes)
            own, peer = teraflops(2 * math.prod(sizes[:3]), *sides)
            ratios.append(own / peer)
            turned = "a" * sizes.a_transposed + "b" * sizes.b_transposed
            print(f"{sizes.rows:5}{sizes.inner:7}{sizes.columns:8}  {turned:10}{own:9.0f}{peer:8.0f}")
        print(f"{name}: {statistics.geometric_mean(ratios):.1%} of cuBLAS, as the geometric mean")


def compare_attention(ours: Treadle, theirs: PyTorch) -> None:
    sequences, heads, tokens, width = ATTENTION
    own, flash, cudnn = teraflops(
        2 * sequences * heads * tokens**2 * width,
        partial(ours.microseconds, "attention", ATTENTION),
        partial(theirs.attention, "FLASH_ATTENTION"),
        partial(theirs.attention, "CUDNN_ATTENTION"),
    )
    print(f"causal attention, {sequences} x {heads} heads x {tokens} x {width}: {own:.0f} TFLOP/s", end="")
    print(f" (FlashAttention-2 {flash:.0f}, cuDNN {cudnn:.0f})")


def compare(build: Path) -> None:
    program = build / "bench" / "kernels"
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        ours, theirs = Treadle(process), PyTorch()
        compare_products(ours, theirs)
        compare_attention(ours, theirs)


if __name__ == "__main__":
    compare(BUILD)

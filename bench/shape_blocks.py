"""Random weights in each of GGUF's formats, for shape_model.py."""

import functools
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import numpy as np

rng = np.random.default_rng(0)


def random_blocks(count: int, size: int) -> np.ndarray:
    words = rng.integers(0, 2**64, (count * size + 7) // 8, dtype=np.uint64)
    return words.view(np.uint8)[: count * size].reshape(count, size)


def half(value: float) -> np.ndarray:
    return np.array([value], np.float16).view(np.uint8)


def q4_0(count: int, std: float) -> np.ndarray:
    blocks = random_blocks(count, 18)
    sign = blocks[:, 1] & 0x80  # codes average -0.5, so scales of both signs keep the mean at zero
    blocks[:, 0:2] = half(std / 4.6)
    blocks[:, 1] |= sign
    return blocks


def q4_1(count: int, std: float) -> np.ndarray:
    blocks = random_blocks(count, 20)
    blocks[:, 0:2] = half(std / 4.6)
    blocks[:, 2:4] = half(-7.5 * std / 4.6)
    return blocks


def q8_0(count: int, std: float) -> np.ndarray:
    blocks = random_blocks(count, 34)
    blocks[blocks == 0x80] = 0  # no quantizer writes -128
    blocks[:, 0:2] = half(std / 74)
    return blocks


def q4_k(count: int, std: float) -> np.ndarray:
    blocks = random_blocks(count, 144)
    step = float(np.float16(std / (48 * 4.6)))
    blocks[:, 0:2] = half(step)
    blocks[:, 2:4] = half(7.5 * step)
    blocks[:, 4:8] |= 0xA0  # every 6-bit scale in 32..63
    blocks[:, 8:12] = blocks[:, 4:8]  # each minimum equals its scale: zero mean
    blocks[:, 12:16] = (blocks[:, 12:16] & 0x0F) * 0x11
    return blocks


def q6_k(count: int, std: float) -> np.ndarray:
    blocks = random_blocks(count, 210)
    blocks[:, 208:210] = half(std / (74 * 18.5))
    return blocks


def q2_k(count: int, std: float) -> np.ndarray:
    blocks = random_blocks(count, 84)
    step = float(np.float16(std / (8.8 * 1.12)))
    blocks[:, 0:16] = (blocks[:, 0:16] & 0x0F) * 0x11  # each minimum equals its scale: zero mean
    blocks[:, 80:82] = half(step)
    blocks[:, 82:84] = half(1.5 * step)
    return blocks


def iq1_m(count: int, std: float) -> np.ndarray:
    blocks = random_blocks(count, 56)
    nibbles = half(std / 7.4).view(np.uint16) >> np.arange(0, 16, 4) & 0x0F
    blocks[:, 49::2] = blocks[:, 49::2] & 0x0F | nibbles << 4
    return blocks


def f32(count: int, std: float) -> np.ndarray:
    return (rng.random(count, np.float32) - np.float32(0.5)) * np.float32(std * 12**0.5)


def bf16(count: int, std: float) -> np.ndarray:
    return (f32(count, std).view(np.uint32) >> 16).astype(np.uint16)


def ones(count: int, _std: float) -> np.ndarray:
    return np.ones(count, np.float32)


class Format(NamedTuple):
    ggml_type: int
    block_values: int
    block_bytes: int
    fill: Callable[[int, float], np.ndarray]


ONES, F32, BF16 = Format(0, 1, 4, ones), Format(0, 1, 4, f32), Format(30, 1, 2, bf16)
Q4_0, Q4_1, Q8_0 = Format(2, 32, 18, q4_0), Format(3, 32, 20, q4_1), Format(8, 32, 34, q8_0)
Q4_K, Q6_K = Format(12, 256, 144, q4_k), Format(14, 256, 210, q6_k)


def scaled(ggml_type: int, block_values: int, block_bytes: int, at: int, spread: float) -> Format:
    """A format with one f16 scale, at byte `at`. Under a scale of 1, random blocks have values of about `spread`."""

    def fill(count: int, std: float) -> np.ndarray:
        blocks = random_blocks(count, block_bytes)
        sign = blocks[:, at + 1] & 0x80
        blocks[:, at : at + 2] = half(std / spread)
        blocks[:, at + 1] |= sign
        return blocks

    return Format(ggml_type, block_values, block_bytes, fill)


# With their file types. Each makes a file in which only the head has another format.
LOW_BITS = {
    "q2_k": (10, Format(10, 256, 84, q2_k)),
    "q3_k": (11, scaled(11, 256, 110, 108, 43)),
    "iq4_nl": (25, scaled(20, 32, 18, 0, 67)),
    "iq4_xs": (30, scaled(23, 256, 136, 0, 1240)),
    "iq1_s": (24, scaled(19, 256, 50, 0, 7.4)),
    "iq1_m": (31, Format(29, 256, 56, iq1_m)),
    "iq2_xxs": (19, scaled(16, 256, 66, 0, 51)),
    "iq2_xs": (20, scaled(17, 256, 74, 0, 51)),
    "iq2_s": (28, scaled(22, 256, 82, 0, 51)),
    "iq3_xxs": (23, scaled(18, 256, 98, 0, 150)),
    "iq3_s": (26, scaled(21, 256, 110, 0, 140)),
    "tq1_0": (36, scaled(34, 256, 54, 52, 0.82)),
    "tq2_0": (37, scaled(35, 256, 66, 64, 1.2)),
}


@functools.cache
def block_pool(fmt: Format, count: int, std: float) -> np.ndarray:
    return fmt.fill(count, std)


def write_blocks(out: BinaryIO, fmt: Format, blocks: int, std: float) -> None:
    """A large tensor is windows of one pool of blocks, which is much quicker than drawing them all."""
    window = (1 << 20) // fmt.block_bytes
    if blocks <= window:
        out.write(fmt.fill(blocks, std).data)
        return
    pool = block_pool(fmt, 16 * window, std)
    for done in range(0, blocks, window):
        start = rng.integers(15 * window)
        out.write(pool[start : start + min(window, blocks - done)].data)

"""What Qwen3.5 has in place of a Llama's attention, for shape_model.py. The sizes are those of its 4B model."""

import numpy as np

KEY_HEADS, VALUE_HEADS, WIDTH, TAPS = 16, 32, 128, 4
INNER = VALUE_HEADS * WIDTH
CHANNELS = INNER + 2 * KEY_HEADS * WIDTH
INTERVAL = 4  # every fourth layer is attention
WHOLE_NAMES = ("ssm_dt.bias", "ssm_a")  # which do not end in ".weight"

SETTINGS: dict[str, object] = {
    "ssm.conv_kernel": TAPS,
    "ssm.state_size": WIDTH,
    "ssm.group_count": KEY_HEADS,
    "ssm.time_step_rank": VALUE_HEADS,
    "ssm.inner_size": INNER,
    "full_attention_interval": INTERVAL,
    "rope.dimension_count": 64,
    "rope.dimension_sections": np.array([11, 11, 10, 0], np.int32),
}


def negative_rates(count: int, _std: float) -> np.ndarray:
    """From a head that remembers a thousand tokens to one that forgets at once."""
    return -np.geomspace(1e-3, 16, count).astype(np.float32)


def mixer(layer: int, hidden: int, head: int, q: int, kv: int) -> list[tuple[str, tuple[int, ...], str]]:
    """Each tensor's name, dimensions and the kind of format that llama.cpp's quantizer gives it."""
    if (layer + 1) % INTERVAL == 0:
        return [
            ("attn_q", (hidden, 2 * q), "usual"),  # with each head's gate
            ("attn_k", (hidden, kv), "usual"),
            ("attn_v", (hidden, kv), "sensitive"),
            ("attn_output", (q, hidden), "usual"),
            ("attn_q_norm", (head,), "ones"),
            ("attn_k_norm", (head,), "ones"),
        ]
    return [
        ("attn_qkv", (hidden, CHANNELS), "sensitive"),
        ("attn_gate", (hidden, INNER), "usual"),
        ("ssm_alpha", (hidden, VALUE_HEADS), "usual"),
        ("ssm_beta", (hidden, VALUE_HEADS), "usual"),
        ("ssm_conv1d", (TAPS, CHANNELS), "f32"),
        ("ssm_dt.bias", (VALUE_HEADS,), "f32"),
        ("ssm_a", (VALUE_HEADS,), "rates"),
        ("ssm_norm", (WIDTH,), "ones"),
        ("ssm_out", (INNER, hidden), "usual"),
    ]

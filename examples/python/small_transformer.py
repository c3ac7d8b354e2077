"""Defines a transformer, trains it to reverse a row of digits, and saves and loads its weights."""

import tempfile

import treadle
from treadle import Tensor, nn, optim
from treadle.nn import functional as F

DIGITS, LENGTH, WIDTH, HEADS, STEPS = 10, 6, 32, 4, 200


class Block(nn.Module):
    def __init__(self) -> None:
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:  # x: [batch, tokens, width]
        heads = self.qkv(self.attention_norm(x)).reshape(*x.shape[:2], 3 * HEADS, -1).swapaxes(1, 2)
        query, key, value = treadle.split(heads, 3, axis=1)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(mixed.swapaxes(1, 2).reshape(x.shape))
        y: Tensor = x + self.mlp(x)
        return y


class Transformer(nn.Module):
    def __init__(self) -> None:
        self.tokens = nn.Embedding(DIGITS, WIDTH)
        self.positions = nn.Parameter(treadle.random.normal(size=(2 * LENGTH, WIDTH)))
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, DIGITS))

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.tokens(ids) + self.positions[: ids.shape[1]]))
        return logits


treadle.random.seed(0)
model = Transformer()
optimizer = optim.AdamW(model.parameters())
schedule = optim.Schedule(peak=1e-2, total_steps=STEPS, warmup_steps=10)
for step in range(STEPS):
    digits = treadle.random.integers(DIGITS, size=(32, LENGTH))
    ids = treadle.concatenate([digits, digits[:, ::-1]], axis=1)
    loss = F.cross_entropy(model(ids[:, :-1])[:, -LENGTH:], ids[:, -LENGTH:])
    optimizer.zero_grad()
    loss.backward()
    optim.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.lr = schedule(step)
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss:.3f}")

with tempfile.TemporaryDirectory() as folder:
    treadle.save(model.state_dict(), f"{folder}/weights.safetensors")
    restored = Transformer()
    restored.load_state_dict(treadle.load(f"{folder}/weights.safetensors"))

row = [3, 1, 4, 1, 5, 9]
with treadle.no_grad():
    for _ in range(LENGTH):
        row.append(int(restored(treadle.tensor([row]))[0, -1].argmax()))
print(row[:LENGTH], "reversed is", row[LENGTH:])
if row[LENGTH:] != row[:LENGTH][::-1]:
    raise SystemExit("The model should have learned to reverse.")

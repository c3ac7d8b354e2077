"""Time in PyTorch what gpu_training.py times in Treadle. It needs torch, transformers and peft, and no network.

    eager, compiled             GPT-2 124M on 32 x 1,024 tokens, with f32 weights under bf16 autocast
    peft, peft-checkpointing    a LoRA of rank 16 on every linear layer of a bf16 Llama, on 2 x 2,048 tokens

Weights and tokens are random, and made on the device. A step has clipping and fused AdamW, and waits for its loss.
GPT-2's vocabulary is padded to a multiple of 64, which cuBLAS needs for its fast kernels. `compiled` takes about a
minute to start.
"""

import argparse
import importlib
import statistics
import time
from typing import Any

import shape_model
from gpu_training import GPT2, LLAMA_SHAPES, PYTORCH_CASES

CASES = [case for cases in PYTORCH_CASES.values() for case in cases]
WARMING_STEPS = 2


class Peer:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.torch = importlib.import_module("torch")
        self.transformers = importlib.import_module("transformers")
        self.adapted: Any = None

    def build(self, settings: dict[str, Any], dtype: Any) -> Any:
        config = self.transformers.AutoConfig.for_model(**settings, use_cache=False)
        with self.torch.device(self.options.device):
            return self.transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, attn_implementation="sdpa")

    def gpt2(self, compiled: bool) -> Any:
        settings = GPT2 | {"vocab_size": 50304, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
        if self.options.shape == "tiny":
            settings |= {"n_layer": 1, "n_embd": 96}
        model = self.build(settings, self.torch.float32)
        return self.torch.compile(model) if compiled else model

    def lora(self, checkpointing: bool) -> Any:
        if self.adapted is None:
            peft = importlib.import_module("peft")
            shape = shape_model.SHAPES[self.options.shape]
            settings = {
                "model_type": "llama",
                "hidden_size": shape.hidden,
                "intermediate_size": shape.ffn,
                "num_hidden_layers": shape.layers,
                "num_attention_heads": shape.heads,
                "num_key_value_heads": shape.kv_heads,
                "vocab_size": shape.vocab,
            }
            lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
            # Adapters in bf16 are PEFT's fastest choice.
            model = self.build(settings, self.torch.bfloat16)
            self.adapted = peft.get_peft_model(model, lora, autocast_adapter_dtype=False)
        if checkpointing:
            self.adapted.gradient_checkpointing_enable({"use_reentrant": False})
        else:
            self.adapted.gradient_checkpointing_disable()
        return self.adapted

    def time(self, case: str) -> str:
        torch, device = self.torch, self.options.device
        is_gpt2 = case in PYTORCH_CASES["gpt2"]
        if is_gpt2:
            self.adapted = None
        model = (self.gpt2(case == "compiled") if is_gpt2 else self.lora(case != "peft")).train()
        sizes = (2, 32) if self.options.shape == "tiny" else (32, 1024) if is_gpt2 else (2, 2048)
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(parameters, lr=3e-4, fused=True)
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        seconds = []
        for _ in range(WARMING_STEPS + self.options.steps):
            start = time.perf_counter()
            ids = torch.randint(model.config.vocab_size, sizes, device=device)
            with torch.autocast(device, torch.bfloat16, enabled=is_gpt2):
                loss = model(input_ids=ids, labels=ids).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1)
            optimizer.step()
            optimizer.zero_grad()
            loss.item()
            seconds.append(time.perf_counter() - start)
        rate = sizes[0] * sizes[1] / statistics.median(seconds[WARMING_STEPS:])
        memory = f", in {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if device == "cuda" else ""
        return f"PyTorch {torch.__version__}, {case}: {rate:,.0f} tokens/s in the median step{memory}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--shape", choices=LLAMA_SHAPES, default="8b", help="tiny also shrinks GPT-2 and the batches")
    parser.add_argument("--steps", type=int, default=5, help=f"that are timed, after {WARMING_STEPS} that are not")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    peer = Peer(options)
    for case in options.cases:
        print(peer.time(case), flush=True)


if __name__ == "__main__":
    main()

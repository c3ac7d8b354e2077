"""Compares Treadle's quantized files with llama.cpp's, by llama-perplexity's KL divergence from the unquantized model.

Both sides start from one GGUF file and get the same calibration text; TEXT, which judges them, should be from another
source. llama.cpp's files and scores stay in FOLDER for the next run, so use a new one for another model or text.

    calibration.py LLAMA_BIN MODEL CALIBRATION TEXT FOLDER [--threads N] [--cases plain q4_k_m q3_k_m q4-size q3-size]
"""

import argparse
import json
import re
import resource
from dataclasses import asdict, dataclass
from pathlib import Path

from programs import BUILD, output_of

# For each case: llama.cpp's mix, and whether the two sides are calibrated.
CASES = {
    "plain": ("q4_k_m", False),
    "q4_k_m": ("q4_k_m", True),
    "q3_k_m": ("q3_k_m", True),
    "q4-size": ("q4_k_m", True),
    "q3-size": ("q3_k_m", True),
}


@dataclass
class Score:
    size: int
    seconds: float  # of processor time, to make the file
    divergence: float
    error: float  # the standard error of that

    def __str__(self) -> str:
        return f"{self.size:,} | {self.divergence:.4f} ± {self.error:.4f} | {self.seconds:.1f}"


def seconds_for(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output_of(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.folder: Path = args.folder
        self.source = self.folder / "source.gguf"
        self.logits = self.folder / "source.logits"
        self.window = ["-c", 512, "-b", 512, "-t", args.threads]
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.source.exists():
            output_of(args.treadle, "convert", args.model, self.source)
        if not self.logits.exists():
            self.perplexity(self.source, "-f", args.text, "--kl-divergence-base", self.folder / "partial.logits")
            (self.folder / "partial.logits").rename(self.logits)

    def perplexity(self, model: Path, *flags: object) -> str:
        return output_of(self.args.llama / "llama-perplexity", "-m", model, *self.window, *flags)

    def judge(self, model: Path, seconds: float) -> Score:
        log = self.perplexity(model, "--kl-divergence", "--kl-divergence-base", self.logits)
        divergence, error = re.findall(r"Mean +KLD: *([\d.]+) ± *([\d.]+)", log)[0]
        return Score(model.stat().st_size, seconds, float(divergence), float(error))

    def importance(self) -> tuple[Path, float]:
        matrix, timing = self.folder / "imatrix.gguf", self.folder / "imatrix.seconds"
        if not timing.exists():
            flags = ["-m", self.source, "-f", self.args.calibration, "-o", matrix, "--no-ppl", *self.window]
            timing.write_text(str(seconds_for(self.args.llama / "llama-imatrix", *flags)))
        return matrix, float(timing.read_text())

    def theirs(self, mix: str, calibrated: bool) -> Score:
        saved = self.folder / f"llama-{mix}{'-imatrix' * calibrated}.json"
        if not saved.exists():
            model = saved.with_suffix(".gguf")
            matrix, seconds = self.importance() if calibrated else (None, 0.0)
            flags = [*(["--imatrix", matrix] if matrix else []), self.source, model, mix, self.args.threads]
            seconds += seconds_for(self.args.llama / "llama-quantize", *flags)
            saved.write_text(json.dumps(asdict(self.judge(model, seconds))))
        return Score(**json.loads(saved.read_text()))

    def ours(self, case: str, their_size: int) -> Score:
        mix, calibrated = CASES[case]
        model = self.folder / f"treadle-{case}.gguf"
        flags = ["--target-size", their_size] if case.endswith("size") else ["--quantize", mix]
        flags += ["--calibration", self.args.calibration] * calibrated
        return self.judge(
            model, seconds_for(self.args.treadle, "convert", self.source, model, *flags, "--threads", self.args.threads)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for argument in ["llama", "model", "calibration", "text", "folder"]:
        parser.add_argument(argument, type=Path)
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peer-only", action="store_true", help="prepare llama.cpp's side and stop")
    args = parser.parse_args()
    comparison = Comparison(args)
    print("case | llama.cpp: bytes | KL | seconds | Treadle: bytes | KL | seconds | ratio of KL")
    for case in args.cases:
        theirs = comparison.theirs(*CASES[case])
        if args.peer_only:
            print(case, theirs, sep=" | ", flush=True)
            continue
        ours = comparison.ours(case, theirs.size)
        larger = " (a larger file)" * (ours.size > theirs.size)
        print(case, theirs, ours, f"{ours.divergence / theirs.divergence:.2f}{larger}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()

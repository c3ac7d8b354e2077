"""Time embedding beside sentence-transformers, on the same cores and in turns. It needs that package.

The texts are the sentences and the paragraphs of a file, by default the licence and the manual. Both sides include
tokenizing and pooling and exclude loading, and cut a text at the model's length. sentence-transformers runs as it comes
(f32, batches of 32 sorted by length) and is warmed up; Treadle starts anew each round.

    embedding.py sentence-transformers/all-MiniLM-L6-v2 --threads 2
"""

import argparse
import importlib
import json
import re
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
from programs import BUILD


def workloads(files: list[Path], count: int) -> dict[str, list[str]]:
    text = "\n\n".join(file.read_text() for file in files)
    paragraphs = [" ".join(part.split()) for part in text.split("\n\n") if len(part) > 200 and "|" not in part]
    sentences = [part for paragraph in paragraphs for part in re.split(r"(?<=\.) ", paragraph)]
    return {"sentences": sentences[:count], "paragraphs": paragraphs[: count // 4]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sentences", type=int, default=256)
    arguments, extra = parser.parse_known_args()
    files = [arguments.text] if arguments.text else [BUILD.parent / "LICENSE", *sorted(BUILD.parent.glob("docs/*.md"))]
    command = [str(arguments.treadle), "embed", arguments.model, "--device", "cpu", "--truncate", "--json", *extra]
    command += ["--threads", str(arguments.threads)]
    importlib.import_module("torch").set_num_threads(arguments.threads)
    peer = importlib.import_module("sentence_transformers").SentenceTransformer(arguments.model, device="cpu")

    print("texts        count  tokens   Treadle/s   peer/s   ratio   least cosine")
    for name, texts in workloads(files, arguments.sentences).items():
        peer.encode(texts[:32])
        ours, theirs = [], []
        for _ in range(arguments.rounds):
            result = json.loads(subprocess.check_output(command, input="\n".join(texts), text=True))
            ours.append(1000 * len(texts) / result["duration_ms"])
            start = time.perf_counter()
            expected = peer.encode(texts, normalize_embeddings=True)
            theirs.append(len(texts) / (time.perf_counter() - start))
        vectors = np.array(result["embeddings"])
        cosine = ((vectors * expected).sum(axis=1) / np.linalg.norm(vectors, axis=1)).min()
        fast, slow = statistics.median(ours), statistics.median(theirs)
        print(f"{name:11}{len(texts):7}{result['tokens']:8}{fast:12.1f}{slow:9.1f}{fast / slow:8.2f}{cosine:15.7f}")


if __name__ == "__main__":
    main()

"""clang-tidy over the build's compile commands, skipping each one that has passed before with the same inputs."""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"
INCLUDE = re.compile(r'^\s*#\s*include\s+(?:"|<(?=treadle/))([^">]+)', re.MULTILINE)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "treadle" / "tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]


@functools.cache
def text_of(path: Path) -> str:
    return path.read_text()


def read_units(root: Path) -> list[Unit]:
    units = []
    for entry in json.loads((root / "build" / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        if Path(words[0]).name == "nvcc":  # tests/emulator lists each of its files again, as C++
            continue
        units.append(Unit(Path(entry["file"]), tuple(words[1 : words.index("-o")])))
    return units


def inputs_of(unit: Unit) -> list[Path]:
    """The source and every header of ours that it may include."""
    folders = [Path(flag[2:]) for flag in unit.flags if flag.startswith("-I")]
    found = [unit.source]
    for path in found:
        for name in INCLUDE.findall(text_of(path)):
            header = next((folder / name for folder in [path.parent, *folders] if (folder / name).is_file()), None)
            if header is not None and header not in found:
                found.append(header)
    return found


def check_unit(unit: Unit, root: Path, setup: str) -> bool:
    contents = [setup, *unit.flags, str(unit.source), *map(text_of, inputs_of(unit))]
    stamp = CACHE / hashlib.sha256("\0".join(contents).replace(str(root), "").encode()).hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run(
        [TIDY, "--quiet", unit.source, "--", *unit.flags], capture_output=True, text=True, check=False
    )
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def check(root: Path, files: list[str]) -> bool:
    """Whether every C++ file in `files` is reached by the build and has no warning."""
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout.splitlines()[0]
    setup = version + (root / ".clang-tidy").read_text()
    units = read_units(root)
    reached = {path.resolve() for unit in units for path in inputs_of(unit)}
    missed = [name for name in files if root / name not in reached]
    for name in missed:
        print(f"{name}: nothing builds or includes it", file=sys.stderr)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check_unit(unit, root, setup), units))
    return all(results) and not missed

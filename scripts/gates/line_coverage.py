"""Sums the flags that an instrumented build's tests left, by folder, and writes them as HTML and as a list of lines."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
HOST_CODE = ("src", "cli", "plugins", "python/bindings")
LEAST_SHARE = 0.97
# Files of one instruction set, and the flag that /proc/cpuinfo shows for it.
INSTRUCTION_SETS = {"avx512.h": "avx512_vnni", "amx.h": "amx_int8", "neon.h": "asimddp"}

Lines = dict[int, bool]  # whether each line that holds code was run


def llvm_cov(build: Path, *arguments: str) -> str:
    tests = [path for path in (build / "tests").rglob("*") if path.name.endswith(("_test", "_server"))]
    programs = [build / "treadle", *tests, *build.glob("libtreadle_*.so"), *build.glob("python/treadle/_core*.so")]
    objects = [f"--object={path}" for path in programs]
    sources = [str(ROOT / folder) for folder in HOST_CODE]
    profile = f"--instr-profile={build / 'suite.profdata'}"
    return subprocess.check_output(["llvm-cov-19", *arguments, profile, *objects, "--sources", *sources], text=True)


def read_lines(build: Path) -> dict[str, Lines]:
    files: dict[str, Lines] = {}
    lines: Lines = {}
    for record in llvm_cov(build, "export", "--format=lcov", "--skip-functions", "--skip-branches").splitlines():
        kind, _, value = record.partition(":")
        if kind == "SF":
            lines = files.setdefault(str(Path(value).relative_to(ROOT)), {})
        elif kind == "DA":
            number, count = value.split(",")
            lines[int(number)] = count != "0"
    return files


def cannot_run() -> list[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    simd = [f"src/treadle/backends/cpu/simd/{name}" for name, flag in INSTRUCTION_SETS.items() if flag not in flags]
    return ["src/treadle/backends/cuda/", *simd]


def folder_of(file: str) -> str:
    parts = Path(file).parts
    return "/".join(parts[: 4 if parts[:3] == ("src", "treadle", "backends") else 3 if parts[0] == "src" else 1])


def main() -> int:
    build = Path(sys.argv[1])
    merge = ["llvm-profdata-19", "merge", f"--output={build / 'suite.profdata'}"]
    subprocess.run([*merge, *map(str, build.glob("progress/*.profraw"))], check=True)
    apart = cannot_run()
    files = {name: lines for name, lines in read_lines(build).items() if not name.startswith(tuple(apart))}
    missed = [f"{name}:{number}\n" for name, lines in files.items() for number, ran in lines.items() if not ran]
    (build / "missed.txt").write_text("".join(missed))
    llvm_cov(build, "show", "--format=html", f"--output-dir={build / 'report'}", "--show-instantiations=false")

    folders: dict[str, list[bool]] = defaultdict(list)
    for name, lines in sorted(files.items()):
        folders[folder_of(name)] += lines.values()
    folders["all"] = [ran for lines in files.values() for ran in lines.values()]
    for folder, flags in folders.items():
        print(f"{folder:30}{sum(flags):7,} of {len(flags):6,} lines {sum(flags) / len(flags):7.2%}")
    print(f"Apart, because this machine cannot run them: {', '.join(apart)}")
    print(
        f"The report is {build / 'report' / 'index.html'}, and {build / 'missed.txt'} lists the lines that never ran."
    )
    return 0 if sum(folders["all"]) >= LEAST_SHARE * len(folders["all"]) else 1


if __name__ == "__main__":
    sys.exit(main())

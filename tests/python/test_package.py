"""What holds for the package as a whole: its stub, its docstrings and its imports."""

import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import treadle

ROOT = Path(__file__).resolve().parents[2]


def test_the_stub_is_that_of_the_module(tmp_path):
    subprocess.run([sys.executable, "-B", ROOT / "scripts/stubs.py", tmp_path / "stub"], check=True)
    shipped = Path(treadle.__file__).with_name("_core.pyi")
    assert shipped.read_text() == (tmp_path / "stub").read_text(), "run: ninja -C build treadle_stubs"


def public_names():
    found = pkgutil.walk_packages(treadle.__path__, "treadle.")
    for module in [treadle, *(importlib.import_module(each.name) for each in found if "._" not in each.name)]:
        yield module.__name__, module
        for name, value in vars(module).items():
            if callable(value) and name[0] != "_" and getattr(value, "__module__", "").startswith("treadle"):
                yield f"{module.__name__}.{name}", value


def has_prose(value):
    """The docstring of a compiled function begins with its signatures."""
    if hasattr(value, "__nb_signature__"):
        return any(overload[1] for overload in value.__nb_signature__)
    return bool(inspect.getdoc(value))


def test_every_public_name_has_a_docstring():
    names = dict(public_names())
    assert "treadle.Error" in names
    assert [name for name, value in names.items() if not has_prose(value)] == []


def test_importing_loads_nothing_heavy():
    program = "import sys, treadle; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-B", "-c", program], check=True, capture_output=True, text=True)
    assert "treadle._core" in loaded.stdout.split()
    assert not {"numpy", "pandas", "sklearn", "treadle.ml"} & set(loaded.stdout.split())

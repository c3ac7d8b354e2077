"""Outside the checkout: the wheel of this build in a new environment, or the one that TREADLE_ENVIRONMENT names."""

import http.server
import json
import os
import re
import subprocess
import sys
import sysconfig
import threading
import tomllib
from pathlib import Path

import pytest
from models import ROOT, SMOLLM2

OUTSIDE = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
RUNTIMES = re.compile(r"(linux-vdso|ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\+\+))\.so.*")


def run(*command, status=0, **variables):
    result = subprocess.run(command, capture_output=True, text=True, cwd="/", env=OUTSIDE | variables, timeout=900)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr if status else result.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    if "TREADLE_ENVIRONMENT" in os.environ:
        return Path(os.environ["TREADLE_ENVIRONMENT"])
    folder = tmp_path_factory.mktemp("new place")
    run(ROOT / "scripts/wheel.sh", Path(os.environ["TREADLE_BINARY"]).parent, folder)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "environment")
    pip = [sys.executable, "-m", "pip", "--python", folder / "environment/bin/python"]
    run(*pip, "install", "--no-index", "--no-deps", *folder.glob("*.whl"))
    return folder / "environment"


@pytest.fixture(scope="module")
def package(environment):
    return next(environment.glob("lib/*/site-packages/treadle"))


class TestInstalled:
    def test_the_module_and_the_command_answer_as_transformers_does(self, environment, package):
        assert run(environment / "bin/python", "-c", "import treadle; print(treadle.__path__[0])") == f"{package}\n"
        assert run(environment / "bin/python", ROOT / "examples/python/generate.py").startswith(SMOLLM2["text"][:60])
        flags = ["--prompt", SMOLLM2["question"], "--temperature", "0", "--max-tokens", "8", "--json"]
        printed = run(environment / "bin/treadle", "run", SMOLLM2["name"], *flags)
        assert json.loads(printed)["tokens"] == SMOLLM2["tokens"][:8]
        assert "--bogus" in run(environment / "bin/treadle", "run", "a", "--bogus", status=2)

    @pytest.mark.parametrize("example", ["classic_model.py", "small_transformer.py"])
    def test_it_has_tensors_and_estimators(self, environment, example):
        with_numpy = sysconfig.get_path("purelib")  # this environment has no Treadle of its own
        run(environment / "bin/python", ROOT / "examples/python" / example, PYTHONPATH=with_numpy)

    def test_it_needs_only_the_runtimes_of_c_and_cpp(self, package):
        for binary in [next(package.glob("_core*.so")), package / "bin/treadle"]:
            found = [Path(line.rpartition(" (")[0].split("=>")[-1].strip()) for line in run("ldd", binary).splitlines()]
            carried = [path for path in found if not RUNTIMES.fullmatch(path.name)]
            assert {path.resolve().parent for path in carried} == {(package / "lib").resolve()}
            assert {"libtreadle-curl", "libtreadle-crypto"} <= {path.name.partition(".")[0] for path in carried}

    def test_its_libcurl_works_beside_pythons_ssl(self, environment, tmp_path):
        asked = []

        class Hub(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                asked.append(self.path)
                self.send_error(404)

        with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
            threading.Thread(target=hub.serve_forever, daemon=True).start()
            variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path)}
            variables |= {"HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
            program = "import treadle, ssl; ssl.create_default_context(); treadle.Model('owner/repo')"
            assert "NotFoundError" in run(environment / "bin/python", "-c", program, status=1, **variables)
            hub.shutdown()
        assert "owner/repo" in asked[0]

    def test_it_has_its_types_its_version_and_the_plug_in(self, environment, package):
        assert (package / "py.typed").exists()
        assert "class Engine" in (package / "_core.pyi").read_text()
        version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
        assert run(environment / "bin/python", "-c", "import treadle; print(treadle.__version__)") == f"{version}\n"
        has_mpi = subprocess.run(["sh", "-c", "mpicxx --version"], capture_output=True).returncode == 0
        assert (package / "bin/libtreadle_mpi.so").exists() == has_mpi


def test_a_source_build_names_the_packages_that_it_lacks(tmp_path):
    no_headers = f"-DCMAKE_FIND_ROOT_PATH={tmp_path} -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DTREADLE_CUDA=OFF"
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "--no-index", "-w", tmp_path]
    printed = run(*pip, ROOT, status=1, CMAKE_ARGS=no_headers, SKBUILD_BUILD_DIR=str(tmp_path / "build"))
    line = re.search(r"apt-get install g\+\+ (.*)", printed)[1].split()
    needed = re.findall(r"\b[\w-]+-dev\b", (ROOT / "cmake/dependencies.cmake").read_text())
    assert "libfmt-dev" in needed
    assert set(needed) - set(line) == set()

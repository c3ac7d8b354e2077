"""Installs the build that TREADLE_BUILD names into a folder outside the checkout."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TREADLE_BUILD"]).resolve()
ROOT = Path(__file__).resolve().parents[2]
SMOLLM2 = json.loads((ROOT / "tests/fixtures/cli/smollm2.json").read_text())
LAUNCHER = ["ccache"] if shutil.which("ccache") else []


def run(*command, status=0, **options):
    """Returns standard output, or standard error where a failure is expected."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800, **options)
    if result.returncode != status:
        raise AssertionError(f"{command} ended with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stderr if status else result.stdout


class InstalledTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        # Relative paths let every run share the compiler's cache.
        os.environ.update(CCACHE_BASEDIR=str(cls.folder), CCACHE_NOHASHDIR="1")
        run("cmake", "--install", BUILD, "--prefix", cls.folder / "first place")
        cls.prefix = (cls.folder / "first place").rename(cls.folder / "moved here")

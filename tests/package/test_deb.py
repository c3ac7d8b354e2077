"""What the .deb holds and asks for. `./dev tier4 deb` installs it."""

import shutil
import tempfile
import unittest
from pathlib import Path

from installed import BUILD, run


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "not Debian or Ubuntu")
class Deb(unittest.TestCase):
    def test_contents_and_dependencies(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd")
        (deb,) = folder.glob("treadle_*.deb")

        entries = [line.split() for line in run("dpkg-deb", "--contents", deb).splitlines()]
        expected = ["bin/treadle", "include/treadle/treadle.h", "share/doc/treadle/copyright"]
        expected += ["share/bash-completion/completions/treadle", "share/zsh/vendor-completions/_treadle"]
        self.assertEqual({f"./usr/{path}" for path in expected} - {entry[5] for entry in entries}, set())
        self.assertEqual({entry[1] for entry in entries}, {"root/root"})

        kibibytes = sum(int(entry[2]) for entry in entries) / 1024
        self.assertAlmostEqual(int(run("dpkg-deb", "--field", deb, "Installed-Size")), kibibytes, delta=len(entries))

        self.assertIn("ldconfig", run("dpkg-deb", "--info", deb, "triggers"))
        depends = run("dpkg-deb", "--field", deb, "Depends")
        for needed in [r"libc6 \(>= ", r"libstdc\+\+6 \(>= ", "libcurl4", "ca-certificates"]:
            self.assertRegex(depends, needed)
        self.assertNotRegex(depends, "-dev|mpi|cuda|nvidia")

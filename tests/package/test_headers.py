"""The installed headers need nothing but each other and the standard library."""

import os
import re

from installed import LAUNCHER, ROOT, InstalledTest, run

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^">]+)', re.MULTILINE)


class Headers(InstalledTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.include = cls.prefix / "include"
        cls.headers = {str(path.relative_to(cls.include)) for path in cls.include.rglob("*") if path.is_file()}

    def test_they_include_no_third_party_header(self):
        self.assertIn("treadle/engine/stream.h", self.headers)
        for header in self.headers:
            for mark, name in INCLUDE.findall((self.include / header).read_text()):
                if mark == '"':
                    self.assertIn(name, self.headers, header)
                else:  # only the C++ library's names have neither a folder nor an ending
                    self.assertRegex(name, r"^[a-z_]+$", header)

    def test_each_compiles_by_itself(self):
        def opens_its_source(header):
            source = (ROOT / "src" / header).with_suffix(".cpp")
            return source.exists() and INCLUDE.search(source.read_text())[2] == header

        # The build has already shown it for a header that a source file includes first.
        for header in sorted(header for header in self.headers if not opens_its_source(header)):
            with self.subTest(header):
                (self.folder / "alone.cpp").write_text(f"#include <{header}>\n")
                flags = ["-std=c++20", "-I", self.include]
                run(*LAUNCHER, os.environ.get("CXX", "c++"), *flags, "-c", "alone.cpp", cwd=self.folder)

    def test_those_that_the_manual_names_are_installed(self):
        pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        named = {name for page in pages for name in re.findall(r"(?<!src/)\btreadle/[\w/]+\.h\b", page.read_text())}
        self.assertIn("treadle/treadle.h", named)
        self.assertEqual(named - self.headers, set(), "add these to src/treadle/treadle.h")

    def test_the_library_exports_only_its_own_names_and_needs_no_toolkit(self):
        library = next(self.prefix.rglob("libtreadle.so"))
        names = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
        self.assertGreater(len(names), 1000)
        self.assertEqual([name for name in names if "treadle" not in name], [])
        needed = re.findall(r"NEEDED +(\S+?)\.so", run("objdump", "--private-headers", library))
        allowed = {"libc", "libcrypto", "libcurl", "libgcc_s", "libm", "libstdc++"}
        self.assertEqual({name for name in needed if not name.startswith("ld-")} - allowed, set())

"""The examples that were installed with the package, built against it after it has moved, and run."""

import json
import os
import re

from installed import BUILD, LAUNCHER, ROOT, SMOLLM2, InstalledTest, run


class Examples(InstalledTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.source = cls.prefix / "share/doc/treadle/examples"
        cls.build = cls.folder / "build"
        options = [f"-DCMAKE_PREFIX_PATH={cls.prefix}", f"-DCMAKE_CXX_COMPILER_LAUNCHER={''.join(LAUNCHER)}"]
        run("cmake", "-S", cls.source, "-B", cls.build, "-G", "Ninja", *options)
        run("cmake", "--build", cls.build, "--parallel", min(2, len(os.sched_getaffinity(0))))

    def test_the_package_names_no_path_of_the_build_and_no_other_library(self):
        files = list(self.prefix.rglob("treadle-*.cmake"))
        self.assertEqual(len(files), 4)
        for path in files:
            for folder in ROOT, BUILD:  # from its start, since a checkout may be /treadle
                self.assertNotRegex(path.read_text(), r"(?<![\w}])" + re.escape(str(folder)))
            for absent in ["first place", "LINK_LIBRARIES", "LINK_DEPENDENT_LIBRARIES"]:
                self.assertNotIn(absent, path.read_text())

    def test_a_later_version_is_refused(self):
        project = self.folder / "later"
        project.mkdir()
        lines = "cmake_minimum_required(VERSION 3.16)\nproject(later NONE)\nfind_package(treadle 99 REQUIRED)\n"
        (project / "CMakeLists.txt").write_text(lines)
        found = next(self.prefix.rglob("treadle-config.cmake")).parent
        complaint = run(
            "cmake", "-S", project, "-B", project / "build", "-G", "Ninja", f"-Dtreadle_DIR={found}", status=1
        )
        version = run(self.prefix / "bin/treadle", "--version").split()[1]
        self.assertIn(f"version: {version}", complaint)

    def test_generate_answers_as_transformers_does(self):
        answer = run(self.build / "generate")
        self.assertEqual(answer[: len(SMOLLM2["text"])], SMOLLM2["text"])

    def test_structured_output(self):
        self.assertEqual(json.loads(run(self.build / "structured_output")), {"capital": "Paris", "continent": "Europe"})

    def test_fine_tune_teaches_a_format(self):
        with (self.folder / "chats.jsonl").open("w") as file:
            for thing in ["kettle", "ladder", "candle", "pillow", "hammer", "wallet"]:
                turns = [("user", f"My {thing} is broken."), ("assistant", f"TICKET: {thing}")]
                print(json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]}), file=file)
        output = run(self.build / "fine_tune", "chats.jsonl", "tickets", "My violin is broken.", cwd=self.folder)
        self.assertRegex(output.splitlines()[-1], "^TICKET: ")

    def test_an_error_of_the_library_is_caught_outside_it(self):
        self.assertIn(
            "absent.jsonl", run(self.build / "fine_tune", "absent.jsonl", "out", "?", status=1, cwd=self.folder)
        )

    def test_classic_model(self):
        self.assertGreater(float(run(self.build / "classic_model").split()[1]), 0.95)

    def test_shape_classifier(self):
        self.assertGreater(int(run(self.build / "shape_classifier").splitlines()[-1].split()[0]), 0.9 * 320)

    def test_the_extension_trains_and_its_three_forms_agree(self):
        text = self.source / "extension/text.txt"
        arguments = [self.source / "extension/config.json", text, self.folder / "model"]
        report = json.loads(run(self.build / "extension/sigmoid_llama", *arguments))
        self.assertGreater(report["first_loss"], 5)  # about the logarithm of 257
        self.assertLess(report["last_loss"], 0.2)
        self.assertEqual(report["text"], text.read_text().removeprefix("A treadle is ")[:80])
        self.assertEqual(report["kernel_runs_before_registering"], 0)
        self.assertEqual(report["kernel_runs"], 2 * 80)  # layers, and steps
        self.assertLess(report["error_against_composite"], 1e-5)
        self.assertLess(report["error_against_uncached"], 1e-5)

    def test_the_program_and_the_library_find_the_mpi_plug_in(self):
        if not (BUILD / "libtreadle_mpi.so").exists():
            self.skipTest("built without Open MPI")
        train = [self.prefix / "bin/treadle", "train", self.folder / "llama.json", "--data", ROOT / "LICENSE"]
        config = json.loads((self.source / "extension/config.json").read_text())
        (self.folder / "llama.json").write_text(json.dumps({**config, "model_type": "llama"}))
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2]
        result = run(*mpirun, *train, "--output", self.folder / "ranks", "--steps", 1, "--threads", 1, "--json")
        self.assertEqual(json.loads(result)["ranks"], 2)

        source = "#include <treadle/train/group.h>\nint main() { return treadle::train::join_group()->size() - 2; }\n"
        (self.folder / "ranks.cpp").write_text(source)
        library = next(self.prefix.rglob("libtreadle.so"))
        flags = ["-std=c++20", "-I", self.prefix / "include", library, f"-Wl,-rpath,{library.parent}"]
        run(os.environ.get("CXX", "c++"), "ranks.cpp", *flags, "-o", "count_ranks", cwd=self.folder)
        run(*mpirun, self.folder / "count_ranks")

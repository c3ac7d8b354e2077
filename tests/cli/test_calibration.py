"""convert with --calibration and --target-size. The reference is the unquantized model."""

import json
import re
import struct
from pathlib import Path

from harness import CHAT, FIXTURES, TreadleTest

TEXT = (FIXTURES.parent.parent / "LICENSE").read_text()


class Calibration(TreadleTest):
    def setUp(self) -> None:
        super().setUp()
        self.output = self.folder / "out/chat.gguf"
        self.text = self.folder / "text.txt"
        self.text.write_text(TEXT[:4000])
        self.other_text = self.folder / "other.txt"
        self.other_text.write_text(TEXT[6000:7000])
        self.calibrated = ["convert", CHAT, self.output, "--quantize", "q4_0", "--calibration", self.text]

    def divergence(self, reference: Path = CHAT) -> float:
        return self.json("eval", self.output, "--text", self.other_text, "--reference", reference)["kl_divergence"]

    def test_a_file_of_the_same_size_is_closer_and_the_same_on_any_threads(self) -> None:
        plain = self.json("convert", CHAT, self.output, "--quantize", "q4_0")
        plain_divergence = self.divergence()
        self.assertEqual(self.json(*self.calibrated, "--threads", 1), plain)
        self.assertLess(self.divergence(), 0.8 * plain_divergence)
        written = self.output.read_bytes()
        self.json(*self.calibrated, "--threads", 3)
        self.assertEqual(
            {file.name: file.read_bytes() for file in self.output.parent.iterdir()}, {"chat.gguf": written}
        )

    def test_an_apr_file_is_calibrated_too(self) -> None:
        self.output = self.output.with_suffix(".apr")
        plain = ["convert", CHAT, self.output, "--quantize", "q4_0"]
        written, plain_divergence = self.json(*plain), self.divergence()
        self.assertEqual(self.json(*plain, "--calibration", self.text), written)
        self.assertLess(self.divergence(), 0.8 * plain_divergence)
        self.assertEqual(list(self.output.parent.iterdir()), [self.output])
        self.assert_refused(["convert", CHAT, self.output, "--target-size", "1M"], "Name a .gguf file")

    def test_text_as_windows_saves_it_gives_the_same_file(self) -> None:
        self.json(*self.calibrated)
        written = self.output.read_bytes()
        for encoding in "utf-8-sig", "utf-16":
            self.text.write_text(TEXT[:4000], encoding=encoding, newline="\r\n")
            self.json(*self.calibrated)
            self.assertEqual(self.output.read_bytes(), written, encoding)

    def test_chats_are_read_as_train_reads_them_and_a_limit_is_reported(self) -> None:
        chat = {"messages": [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "The Licensor."}]}
        self.text.write_text(f"{json.dumps(chat)}\n" * 30)
        notes = self.treadle(*self.calibrated, "--calibration-tokens", 100).stderr.decode()
        self.assertRegex(notes, r"Calibrating on 100 of the [\d,]+ tokens .*records: 30")
        self.text.write_text(f'{json.dumps(chat)}\n{{"messages": 3}}\n')
        self.assert_refused(self.calibrated, "text.txt, line 2")

    def test_an_adapter_is_merged_before_calibration(self) -> None:
        adapter = ["--adapter", FIXTURES / "adapters/pirate"]
        merged = self.folder / "merged.gguf"
        self.json("convert", CHAT, merged, *adapter)
        self.json(*self.calibrated, *adapter)
        self.assertLess(self.divergence(merged), 0.5 * self.divergence())

    def test_more_bytes_give_a_closer_model_and_are_never_passed(self) -> None:
        refusal = self.treadle("convert", CHAT, self.output, "--target-size", "10K", status=1).stderr.decode()
        least = int(re.findall(r"cannot be met.* has ([\d,]+) bytes", refusal)[0].replace(",", ""))
        self.assert_refused(["convert", CHAT, self.output, "--target-size", least - 1], "cannot be met")
        self.assertFalse(self.output.exists())
        for flags in [], ["--calibration", self.text]:
            divergences = []
            for size in least, least + 12_000, least + 24_000:
                self.json("convert", CHAT, self.output, "--target-size", size, *flags)
                self.assertTrue(size - 2000 < self.output.stat().st_size <= size)
                divergences.append(self.divergence())
            self.assertEqual(divergences, sorted(divergences, reverse=True))
            self.assertAlmostEqual(
                self.json("convert", CHAT, self.output, "--target-size", "1G", *flags)["bits_per_weight"], 16, delta=0.1
            )

    def test_bad_requests_are_refused(self) -> None:
        calibration = ["--calibration", self.text]
        self.assert_refused(["convert", CHAT, self.output, *calibration], "--quantize")
        self.assert_refused(["convert", CHAT, self.output, *calibration, "--quantize", "f16"], "q4_k_m")
        self.assert_refused(["convert", CHAT, self.folder / "folder", "--target-size", "1M"], ".gguf")
        self.assert_refused([*self.calibrated, "--target-size", "1M"], "either")
        self.assert_refused(["convert", CHAT, self.output, "--calibration-tokens", 9], "--calibration", status=2)
        for empty in "", " \n\n":
            self.text.write_text(empty)
            self.assert_refused(self.calibrated, "text.txt is empty")
        self.text.unlink()
        self.assert_refused(self.calibrated, "text.txt")
        self.assertEqual(list(self.folder.glob("out/*")), [])

    def test_a_weight_that_is_not_finite_is_named(self) -> None:
        source = self.folder / "source.gguf"
        self.json("convert", CHAT, source, "--quantize", "f32")
        source.write_bytes(source.read_bytes()[:-4] + struct.pack("<f", float("inf")))
        self.assert_refused(["convert", source, *self.calibrated[2:]], ".weight holds inf at index")
        self.assertFalse(self.output.exists())

"""Where the notes of loading, training and converting go."""

import os
import sys
from collections.abc import Callable

Name = str | os.PathLike[str]
OnNote = Callable[[str], object] | None

_LARGE_BYTES = 32 << 20


def print_note(text: str) -> None:
    """Writes a line to standard error, as the command does."""
    if sys.stderr is not None:  # or else it would go to standard output
        print(text, file=sys.stderr, flush=True)


class Report:
    """What the bindings tell. The progress of something large becomes a note at each quarter."""

    def __init__(self, on_note: OnNote) -> None:
        if on_note is not None and not callable(on_note):
            raise TypeError("on_note must be a function or None.")
        self._on_note = on_note
        self._quarters: dict[str, int] = {}

    def note(self, text: str) -> None:
        if self._on_note is not None:
            self._on_note(text)

    def progress(self, label: str, done: int, total: int) -> None:
        if total >= _LARGE_BYTES and 4 * done // total != self._quarters.get(label):
            self._quarters[label] = 4 * done // total
            self.note(f"{label}: {100 * done // total}% of {total / 2**20:,.0f} MiB")

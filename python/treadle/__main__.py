"""The `treadle` command, which is a program inside the package."""

import os
import signal
import sys

from treadle import _core


def main() -> None:
    """Becomes the program, with the signals that Python ignores back at their defaults."""
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(_core.__file__), "bin", "treadle"), ["treadle", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""Settings for a Python process that is ours alone: the command's, or a spawned rank's, whose main module this is."""

import atexit
import gc
import io
import sys


def collect_seldom() -> None:
    """Spare the seconds that the garbage collector spends, during imports and on exit, on torch's lasting objects."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def write_any_text() -> None:
    """Write UTF-8 to files and pipes, where Windows would use a code page that lacks most scripts."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            errors = "backslashreplace" if stream.errors == "strict" else stream.errors
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors=errors)


if __name__ == "__mp_main__":
    collect_seldom()
    write_any_text()

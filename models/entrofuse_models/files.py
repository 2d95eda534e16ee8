"""Writing users' files safely: a failure leaves the old file, and text in a CSV cell stays text."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Text that a spreadsheet would run, or that already looks guarded. A plain signed number is harmless.
_FORMULA = re.compile(r"(?![+-]\d+(?:\.\d+)?\Z)'*\s*[=+\-@\t\r]")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        yield path  # a device or a pipe, such as /dev/stdout, has no contents to protect and must stay what it is
        return
    target = path.resolve()  # write through a symbolic link
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder; create it first", str(path.parent))
    temporary = target.with_name(f".{target.stem[:100]}.{os.urandom(4).hex()}.tmp{target.suffix}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o777)
        yield temporary
        _sync(temporary)
        temporary.replace(target)
        _sync(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_overwriting(output: Path, *inputs: Path) -> None:
    if output.exists() and any(output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is also an input; choose another name for the output")


def guard_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

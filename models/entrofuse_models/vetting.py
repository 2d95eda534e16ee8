"""Tries a bundle in a child process, where a model that hangs, swells or crashes can harm nothing."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import msgspec

from entrofuse_models.bundle import Bundle, parse_bundle
from entrofuse_models.channels import CHANNELS

CPU_SECONDS = 30
WALL_SECONDS = 120
MEMORY_BYTES = 512 << 20
ROW_SECONDS = 0.1  # of processor time for one answer, which a node's loop waits for


class UnfitError(ValueError):
    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def open_bundle(content: bytes, window_seconds: float | None) -> Bundle:
    """The checks that run nothing. With no window length, any will do."""
    try:
        bundle = parse_bundle(content)
    except ValueError as error:
        raise UnfitError("unloadable", str(error)) from None
    manifest = bundle.manifest
    try:
        manifest.check_fits(window_seconds or manifest.window_seconds or 1)
    except ValueError as error:
        raise UnfitError("mismatch", str(error)) from None
    target = CHANNELS.get((manifest.target or "").rpartition(".")[2])
    if target and manifest.target_unit not in (None, target.unit):
        raise UnfitError("mismatch", f"it gives {manifest.target} in {manifest.target_unit}, not {target.unit}")
    return bundle


def try_out(path: Path, rows: list[list[float]]) -> None:
    """Raise `UnfitError` unless the model is allowed, loads, passes its test vectors and answers for `rows`."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", "entrofuse_models.trial", path],
            input=msgspec.msgpack.encode(rows),
            capture_output=True,
            timeout=WALL_SECONDS,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # or Ctrl-C would pass for a crash
        )
    except subprocess.TimeoutExpired:
        raise UnfitError("over_limits", f"its trial took more than {WALL_SECONDS} s") from None
    if child.returncode == -signal.SIGXCPU:
        raise UnfitError("over_limits", f"its trial took more than {CPU_SECONDS} s of processor time")
    if child.returncode in (-signal.SIGTERM, -signal.SIGKILL):
        raise UnfitError("interrupted", "its trial was ended from outside, perhaps for lack of memory")
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnfitError("crashes", f"its trial crashed: {last_words or signal.strsignal(abs(child.returncode))}")
    if child.stdout:
        raise UnfitError(*msgspec.json.decode(child.stdout, type=tuple[str, str]))

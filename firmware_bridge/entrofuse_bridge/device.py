"""One open serial device. pyserial opens, locks and configures it; reads go to the descriptor, in bulk."""

import errno
import fcntl
import os
import termios
from contextlib import ExitStack, suppress
from pathlib import Path

import serial

_PARITIES = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}
_TIOCGEXCL = 0x80045440  # the termios module lacks it
_MAX_CHUNK = 65536
_TTY_BUFFER = 4095  # the most that one read of a Linux tty returns


class PortError(OSError):
    """A port cannot be used. `state` is "missing", "denied", "busy" or "unusable"."""

    def __init__(self, state: str, detail: str) -> None:
        super().__init__(detail)
        self.state = state


def is_pseudo_terminal(path: Path) -> bool:
    return path.resolve().is_relative_to("/dev/pts")


class SerialDevice:
    def __init__(self, path: Path, baud: int, parity: str = "none", stop_bits: int = 1) -> None:
        self._path = path
        has_wires = not is_pseudo_terminal(path)
        parity_code = _PARITIES[parity if has_wires else "none"]  # a pseudo-terminal refuses parity
        try:
            with ExitStack() as on_failure:
                self._serial = serial.Serial(str(path), baud, parity=parity_code, stopbits=stop_bits, exclusive=True)
                on_failure.callback(self._serial.close)
                self._descriptor = self._serial.fileno()
                if any(fcntl.ioctl(self._descriptor, _TIOCGEXCL, bytes(4))):  # the kernel lets root past this lock
                    raise OSError(errno.EBUSY, "locked")
                # pyserial's lock binds only programs that ask for it; this one binds all but root. On a
                # pseudo-terminal it would outlive a killed process, and lock its successor out.
                if has_wires:
                    fcntl.ioctl(self._descriptor, termios.TIOCEXCL)
                on_failure.pop_all()
        except (OSError, ValueError, termios.error) as error:
            raise _refusal(path, error) from None

    def fileno(self) -> int:
        return self._descriptor

    def read(self) -> bytes:
        """All that is waiting. Call it when the descriptor is readable."""
        try:
            chunk = piece = os.read(self._descriptor, _TTY_BUFFER)
        except BlockingIOError:
            chunk = b""
        if not chunk:
            raise OSError(errno.EIO, "readable, yet without data")
        while len(piece) == _TTY_BUFFER and len(chunk) < _MAX_CHUNK:
            try:
                chunk += (piece := os.read(self._descriptor, _TTY_BUFFER))
            except OSError:  # keep what was read; a lasting error comes again
                break
        return chunk

    def write(self, command: bytes) -> None:
        with suppress(BlockingIOError):  # a device that takes no input must not stop us from reading it
            os.write(self._descriptor, command)

    def is_current(self) -> bool:
        """Whether the port's name still leads to this device."""
        try:
            return os.path.samestat(self._path.stat(), os.fstat(self._descriptor))
        except OSError:
            return False

    def close(self) -> None:
        with suppress(OSError):
            fcntl.ioctl(self._descriptor, termios.TIOCNXCL)
        self._serial.close()


def _refusal(path: Path, error: Exception) -> PortError:
    match getattr(error, "errno", None):
        case errno.ENOENT | errno.ENODEV | errno.ENXIO:
            return PortError(
                "missing", f"{path} is not there; plug the sensor in, or list ports with `entrofuse doctor`"
            )
        case errno.EACCES | errno.EPERM:
            return PortError(
                "denied", f"no permission to open {path}; `entrofuse doctor --port {path}` gives the remedy"
            )
        case errno.EAGAIN | errno.EBUSY:
            return PortError("busy", f"{path} is in use by another program; `entrofuse doctor --port {path}` names it")
    if not path.is_char_device():
        return PortError("unusable", f"{path} is not a serial port; list ports with `entrofuse doctor`")
    return PortError("unusable", f"{path} is not a serial port, or refuses these settings: {error}")

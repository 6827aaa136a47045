"""Tell why a process of ours stopped."""

import re
import signal
import tempfile

_FAULT = re.compile(r"error|exception|what\(\)|assertion|bad_alloc", re.IGNORECASE)
_KILLED = -9, 137  # By SIGKILL, as Python and as a shell report it.
_WINDOWS_STATUSES = {
    0xC0000005: "access violation",
    0xC0000017: "out of memory",
    0xC000001D: "illegal instruction",
    0xC00000FD: "stack overflow",
    0xC000012D: "out of memory",
    0xC0000135: "a DLL is missing",
    0xC0000409: "aborted",
}


class ErrorLog:
    """A `file` to take a process's standard error. A pipe would stall the process once it is full."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._read = 0

    def take(self) -> str:
        """Return what was written since the last call."""
        self.file.seek(self._read)
        said = self.file.read()
        self._read += len(said)
        return said.decode(errors="replace")


def cause_of_exit(status: int, said: str, guess: str = "") -> str:
    """Return the words that follow "it stopped", from what a process `said` on standard error, or else a `guess`."""
    if status in _KILLED:  # It had no time to say anything.
        return "because it was killed, perhaps for lack of memory"
    name = signal.strsignal(-status) if status < 0 else _WINDOWS_STATUSES.get(status)
    number = f"{status:#x}" if status > 0xFF else status
    ending = f"with status {number}" + (f" ({name.lower()})" if name else "")
    # Indented lines are a traceback's code, or the details of a message.
    lines = [line for line in said.splitlines() if line[:1].strip() or "what()" in line]
    if causes := list(filter(_FAULT.search, lines)) or lines[-1:] * (not name):
        return f"{ending}: {causes[-1].strip().rstrip('.')}"
    return f"{ending}, {guess}" if guess else ending

"""The child process in which PySR runs: starting it, talking to it, and ending it."""

import contextlib
import json
import os
import queue
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from discover.grammar.errors import DiscoverError

_SCRIPT = Path(__file__).with_name("pysr_child.py")
_GREETING_SECONDS = 60.0
_POLL_SECONDS = 0.05
_LONGEST_REASON = 200


class Died(Exception):
    """The child will say no more. The message is one line."""


class Child:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self._process, self._log = process, log
        self._lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._listen, args=(process.stdout,), daemon=True).start()

    def _listen(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._lines.put(line)
        self._lines.put(b"")

    def send(self, message: Mapping[str, Any]) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # `receive` reports the death, with its reason
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, key: str, waiting: Callable[[], bool]) -> Any:
        """The next message's value for `key`, or None if there is none when `waiting` ends."""
        while waiting() or not self._lines.empty():
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if not line:
                raise Died(self._last_words())
            with contextlib.suppress(ValueError):  # a launcher may print lines of its own
                message = json.loads(line)
                if isinstance(message, dict) and "error" in message:
                    raise Died(" ".join(str(message["error"]).split())[:_LONGEST_REASON])
                if isinstance(message, dict) and key in message:
                    return message[key]
        return None

    def _last_words(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        ended = f"it ended with status {self._process.returncode}"
        return f"{ended}: {last[:_LONGEST_REASON]}" if last else ended


def _command(interpreter: str | None) -> list[str]:
    if interpreter is None:
        return [sys.executable]
    if whole := _program(interpreter):  # a path may hold spaces
        return [whole]
    lexer = shlex.shlex(interpreter, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape, lexer.quotes = "", '"'
    if not (words := list(lexer)):
        raise ValueError("the command is empty")
    return [_program(words[0]) or words[0], *words[1:]]


def _program(name: str) -> str | None:
    return shutil.which(os.path.expanduser(name))  # noqa: PTH111  (a Path would drop "./")


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Julia ignores gentler signals while it compiles, and the child has nothing to save."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    with contextlib.suppress(OSError):
        assert process.stdin
        process.stdin.close()


@contextlib.contextmanager
def running(interpreter: str | None) -> Iterator[Child]:
    """A child that has imported PySR. It ends with the block, as does whatever it started."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        log = Path(folder, "log")
        try:
            # A session of its own keeps Ctrl-C from it, and lets a launcher's children be ended.
            process = subprocess.Popen(
                [*_command(interpreter), str(_SCRIPT), folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log.open("wb")),
                start_new_session=True,
            )
            stack.callback(_end, process)
            child, deadline = Child(process, log), time.monotonic() + _GREETING_SECONDS
            if not child.receive("started", lambda: time.monotonic() < deadline):
                raise Died("it does not answer as Python would")
            child.receive("ready", lambda: True)  # a first import installs Julia's packages
        except (OSError, ValueError, RuntimeError, Died) as error:
            name = sys.executable if interpreter is None else interpreter
            raise DiscoverError(
                f"PySR cannot run under {name!r} ({error}); "
                "install pysr there, or name a Python that has it with --pysr-python"
            ) from error
        yield child

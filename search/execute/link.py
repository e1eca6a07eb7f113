"""Start the relay that drives Ray, talk to it, and end it."""

import contextlib
import importlib.util
import itertools
import multiprocessing
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from urllib.parse import urlsplit

from discover.grammar.errors import DiscoverError
from discover.search.execute.relay import LOCAL, Order, Report, Trouble

_KNOCK_SECONDS = 3.0
_HEAD_SECONDS = 60.0
"""A batch job starts its head and its search together, and a cold node imports Ray slowly."""
_JOIN_SECONDS = 30.0
_WARM_SECONDS = 300.0
"""A node's first worker may have to compile the filter, and a cluster may have to grow."""
_EXIT_SECONDS = 3.0
_NO_UV = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
"""Under `uv run`, Ray would upload the relay's folder and start each worker there through uv."""
_LONGEST_FOLDER = 24
"""Ray keeps Unix sockets deep inside its folder, and their paths may have only 103 bytes."""


@dataclass(frozen=True)
class Link:
    connection: Connection
    where: str

    def send(self, order: Order) -> None:
        try:
            self.connection.send(order)
        except OSError:
            raise self.lost("its driver ended") from None

    def receive(self, seconds: float) -> Report | None:
        try:
            return self.connection.recv() if self.connection.poll(seconds) else None
        except (EOFError, OSError):
            return Trouble("its driver ended")

    def lost(self, why: str) -> DiscoverError:
        return DiscoverError(
            f"--ray {self.where} failed ({_line(why)}); "
            "any finished rounds are saved, and `discover resume` goes on from them"
        )


def _line(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) < 300 else words[:300] + "…"


def private_environment(scratch: Path) -> dict[str, str]:
    """The environment in which a Ray head stays on loopback, needs a token and calls nobody."""
    # Without this file in its home, a head asks the cloud providers' metadata addresses where it
    # is, even with usage statistics off.
    (scratch / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    # The other home must hide neither the user's packages nor the compiled filter.
    found = {"PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": str(Path.home() / ".cache")}
    return found | kept | {
        "HOME": str(scratch),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or a head for a cluster reports that statistics are off
    }  # fmt: skip


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    short = len(tempfile.gettempdir()) <= _LONGEST_FOLDER - len("/ray12345678")
    return tempfile.TemporaryDirectory("", "ray", None if short else "/tmp", True)


def _knock(host: str, port: int) -> None:
    """A host that refuses the connection may be about to start its head."""
    deadline = time.monotonic() + _HEAD_SECONDS
    for tries in itertools.count():
        try:
            socket.create_connection((host, port), _KNOCK_SECONDS).close()
            return
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
        if not tries and sys.stderr.isatty():
            print(f"Waiting up to {_HEAD_SECONDS:.0f} s for Ray at {host}:{port}", file=sys.stderr)
        time.sleep(0.5)


def _check(where: str) -> None:
    """Ray itself would retry an address that does not answer for minutes."""
    if importlib.util.find_spec("ray") is None:
        raise DiscoverError("--ray needs Ray; install it with: pip install ray")
    if os.name != "posix":
        raise DiscoverError("--ray works on Linux and macOS; here, use --workers alone")
    if where in (LOCAL, "auto"):
        return
    try:
        address = urlsplit(f"//{where}")
        host, port = address.hostname, address.port
    except ValueError:
        host = port = None
    if not (host and port) or address.path:
        raise DiscoverError(f"--ray takes local, auto or the head's HOST:PORT, not {where!r}")
    try:
        _knock(host, port)
    except (OSError, UnicodeError) as error:
        raise DiscoverError(
            f"no Ray cluster answers at {where} ({getattr(error, 'strerror', None) or error}); "
            "check the address, or use --ray local"
        ) from error


@contextlib.contextmanager
def linked(where: str, workers: int | None) -> Iterator[Link]:
    """A link to a Ray whose workers are ready."""
    _check(where)
    with contextlib.ExitStack() as stack:
        try:
            scratch = stack.enter_context(scratch_folder())
            own = private_environment(Path(scratch)) if where == LOCAL else os.environ
            near, far = multiprocessing.Pipe()
            with far:
                relay = subprocess.Popen(
                    [sys.executable, "-c", "from discover.search.execute.relay import main; main()",
                     str(far.fileno()), where, str(workers or 0), scratch],
                    cwd=scratch, env={**own, **_NO_UV, "PYTHONPATH": _python_path()},
                    stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                    pass_fds=[far.fileno()],
                    start_new_session=True,  # so that Ctrl-C reaches the search alone
                )  # fmt: skip
        except OSError as error:
            raise DiscoverError(f"cannot start Ray: {error}") from error
        stack.callback(_end, relay, near)
        link = Link(near, where)
        importlib.import_module("ray.cloudpickle")  # slow, and needed next: load it while waiting
        _await(link, _JOIN_SECONDS, "it did not answer as a Ray head that has a node here")
        _await(link, _WARM_SECONDS, "no worker became free")
        yield link


def _python_path() -> str:
    """The relay runs in another folder, and must find the packages that this process found."""
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return os.pathsep.join(str(Path(path).resolve()) for path in paths)


def _await(link: Link, seconds: float, silence: str) -> None:
    report = link.receive(seconds) or Trouble(f"{silence} in {seconds:.0f} s")
    if isinstance(report, Trouble):
        what = "start a local Ray" if link.where == LOCAL else f"use Ray at {link.where}"
        raise DiscoverError(f"cannot {what}: {_line(report.text)}")


def _end(relay: subprocess.Popen[bytes], near: Connection) -> None:
    """The relay ends what it started. Its process group catches the rest if it has died."""
    near.close()
    deadline = time.monotonic() + _EXIT_SECONDS
    while relay.poll() is None and time.monotonic() < deadline:
        time.sleep(0.01)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(relay.pid, signal.SIGKILL)
    relay.wait()

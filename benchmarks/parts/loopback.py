"""A private Ray cluster on this machine: a head without CPUs, and two joined nodes of one each."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from discover.search.execute.link import private_environment, scratch_folder
from discover.search.execute.relay import end_descendants


@dataclass(frozen=True)
class Loopback:
    address: str
    end: Callable[[], object]
    """Kills every node without warning."""


@contextlib.contextmanager
def cluster() -> Iterator[Loopback]:
    """Inside the block, this process's environment holds the cluster's token."""
    with scratch_folder() as scratch:
        private = private_environment(Path(scratch)) | {"RAY_TMPDIR": scratch}
        with subprocess.Popen(
            [sys.executable, "-P", __file__], cwd=scratch, env=private, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as nodes:  # fmt: skip
            if not (address := nodes.stdout.readline().strip()).startswith("127.0.0.1:"):
                raise RuntimeError(f"the loopback cluster did not start: {address}")
            settings = {name: value for name, value in private.items() if name.startswith("RAY_")}
            with mock.patch.dict(os.environ, settings):
                yield Loopback(address, nodes.communicate)


def _serve() -> None:
    from ray.cluster_utils import Cluster

    try:
        nodes = Cluster()
        for cpus in (0, 1, 1):
            nodes.add_node(num_cpus=cpus, include_dashboard=False)
        print(nodes.address, flush=True)
        sys.stdin.read()
    except Exception as error:
        print(f"failed: {error!r}", flush=True)
    finally:
        end_descendants()
        os._exit(0)


def workers() -> list[int]:
    """The ids of the Ray workers that are fitting now, among this process's descendants."""
    import ray  # noqa: F401, I001  (it puts its own psutil on the path)
    import psutil

    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "".join(process.cmdline()[:1]).startswith("ray::_fit"):
                found.append(process.pid)
    return found


if __name__ == "__main__":
    if os.environ.get("HOME") is None or not Path.home().samefile(Path.cwd()):
        sys.exit("only `cluster()` runs this file, since it prepares Ray's private environment")
    _serve()

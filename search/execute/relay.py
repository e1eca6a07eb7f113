"""Ray's driver, as a child process that passes batches on and their results back.

Ray reads its settings from the environment at import, takes over signals, retries a dead address
for minutes, and ends its driver when the head is lost. In a child, none of that reaches the user's
interpreter. The child ends, with all that it started, when its link to the search closes.
"""

import contextlib
import importlib
import os
import queue
import shutil
import sys
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NoReturn

LOCAL = "local"
_PULSE_SECONDS = 0.5
_FAREWELL_SECONDS = 1.0


@dataclass(frozen=True)
class Share:
    """What all later tasks have in common. It goes to the object store."""

    packed: bytes


@dataclass(frozen=True)
class Work:
    number: int
    packed: bytes


@dataclass(frozen=True)
class Cancel:
    """No task so far is wanted any more."""


@dataclass(frozen=True)
class Done:
    number: int
    packed: bytes | None
    """None if the task has to be run again."""
    crashed: bool = False
    """Whether its worker died while the node lived, which may be the task's own doing."""


@dataclass(frozen=True)
class Pulse:
    """The cluster's head answers."""

    cpus: int


@dataclass(frozen=True)
class Trouble:
    text: str


Order = Share | Work | Cancel
Report = Done | Pulse | Trouble


def _fit(shared: list[Any], packed: bytes) -> bytes:
    """The reference is inside a list, so that Ray fetches the data only when asked."""
    import ray

    from discover.search.execute.worker import serve

    return serve(shared[0].hex(), lambda: ray.get(shared[0]), packed)


def _warm() -> None:
    from discover.search.execute.worker import prepare

    prepare()


def _pulse(ray: Any) -> Pulse:
    return Pulse(int(ray.cluster_resources().get("CPU", 0)))


def _start(ray: Any, link: Connection, where: str, workers: int, scratch: str) -> None:
    """One pulse says that Ray is there. The next, from `_relay`, says that workers are ready."""
    if where == LOCAL:
        ray.init(
            LOCAL, num_cpus=workers, num_gpus=0, include_dashboard=False, log_to_driver=False,
            _temp_dir=scratch,
        )  # fmt: skip
    else:
        ray.init(where, log_to_driver=False)
    link.send(pulse := _pulse(ray))
    warm = ray.remote(_warm)
    warming = [warm.remote() for _ in range(workers or pulse.cpus or 1)]
    ray.get(warming if where == LOCAL else ray.wait(warming)[0])


def _outcome(ray: Any, number: int, reference: Any) -> Done:
    errors = ray.exceptions
    try:
        return Done(number, ray.get(reference))
    except errors.RayTaskError:
        raise
    except (errors.WorkerCrashedError, errors.OutOfMemoryError):
        return Done(number, None, crashed=True)
    except (errors.NodeDiedError, errors.ObjectLostError):
        return Done(number, None)


def _relay(ray: Any, link: Connection, inbox: queue.SimpleQueue[Order | int]) -> NoReturn:
    """The inbox holds orders, and the numbers of tasks that have ended."""
    # The search retries for itself, so that it can find which proposal of a batch kills workers.
    fit = ray.remote(max_retries=0, enable_task_events=False)(_fit)
    running, shared, due = dict[int, Any](), None, 0.0
    while True:
        if time.monotonic() > due:
            link.send(_pulse(ray))
            due = time.monotonic() + _PULSE_SECONDS
        with contextlib.suppress(queue.Empty):
            match inbox.get(timeout=_PULSE_SECONDS):
                case Share(packed):
                    shared = ray.put(packed)
                case Work(number, packed):
                    running[number] = fit.remote([shared], packed)
                    running[number].future().add_done_callback(lambda _, n=number: inbox.put(n))
                case Cancel():
                    while running:
                        ray.cancel(running.popitem()[1])
                case int(number) if number in running:
                    link.send(_outcome(ray, number, running.pop(number)))


def _listen(
    ray: Any, link: Connection, inbox: queue.SimpleQueue[Order | int], where: str, scratch: str
) -> NoReturn:
    """A thread of its own, which notices the end of the search even while Ray is stuck."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(link.recv())
    if where != LOCAL:
        farewell = threading.Thread(target=ray.shutdown, daemon=True)
        farewell.start()
        farewell.join(_FAREWELL_SECONDS)
    end_descendants()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def end_descendants() -> None:
    """Kill what this process started. Ray's workers have process groups of their own."""
    psutil = importlib.import_module("psutil")  # Ray brings its own
    doomed = set[Any]()
    while True:
        doomed.update(psutil.Process().children(recursive=True))
        if not (alive := [process for process in doomed if _runs(psutil, process)]):
            return
        for process in alive:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _runs(psutil: Any, process: Any) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def main() -> None:
    descriptor, where, workers, scratch = sys.argv[1:]
    link, inbox = Connection(int(descriptor)), queue.SimpleQueue[Order | int]()
    os.set_inheritable(link.fileno(), False)
    import ray

    listener = threading.Thread(target=_listen, args=(ray, link, inbox, where, scratch))
    listener.start()
    try:
        _start(ray, link, where, int(workers), scratch)
        _relay(ray, link, inbox)
    except Exception as error:
        cause = getattr(error, "cause", error)
        with contextlib.suppress(OSError):
            link.send(Trouble(f"{type(cause).__name__}: {cause}"))
    listener.join()

"""Stop work that never asks whether it is still wanted.

The work runs in a thread of its own, so the caller can walk away from a long pass in compiled code,
and an exception sent to that thread ends any loop in Python, a plug-in's too.
"""

import contextlib
import contextvars
import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

import numpy as np

from discover.evaluators.fit import Abandoned

T = TypeVar("T")
POLL_SECONDS = 0.05
GRACE_SECONDS = 1.0


def _unless_abandoned(error: "sys.UnraisableHookArgs") -> None:
    """A stop may land in a finaliser, which cannot raise it. Python would print that."""
    if not isinstance(error.exc_value, Abandoned):
        _report(error)


_report, sys.unraisablehook = sys.unraisablehook, _unless_abandoned


class Job(Generic[T]):
    """Work in a daemon thread: a pool would wait for a hung one at exit."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.future, self._lock = Future[T](), threading.Lock()
        context = contextvars.copy_context()
        self.thread = threading.Thread(target=context.run, args=(self._run, work), daemon=True)

    def _run(self, work: Callable[[], T]) -> None:
        with contextlib.suppress(Abandoned):
            try:
                with np.errstate(all="ignore"):  # candidates overflow, and the user need not know
                    result = work()
                with self._lock:
                    self.future.set_result(result)
            except BaseException as error:
                with self._lock:
                    if not self.future.done():
                        self.future.set_exception(error)

    def stop(self) -> None:
        """Raise `Abandoned` in the work, without waiting for it. Call it once."""
        if not self.future.done():
            threading.Thread(target=self._stop, daemon=False).start()

    def _stop(self) -> None:
        """The process outlives this, since torch aborts if the interpreter ends beneath it."""
        while self._importing():  # half a module would break every later import of it
            time.sleep(POLL_SECONDS)
        with self._lock:
            if not self.future.done():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self.thread.ident or 0), ctypes.py_object(Abandoned)
                )
        self.thread.join(GRACE_SECONDS)

    def _importing(self) -> bool:
        top = sys._current_frames().get(self.thread.ident or 0)
        frames = traceback.walk_stack(top) if top else ()
        return any(frame.f_code.co_name == "_find_and_load" for frame, _ in frames)


def while_wanted(wanted: Callable[[], bool], work: Callable[[], T]) -> T:
    """What `work` returns or raises. Raises `Abandoned` as soon as it is not `wanted`.

    The work may be stopped at any line, so it should change nothing that outlives it but caches.
    """
    if not wanted():
        raise Abandoned
    job = Job(work)
    job.thread.start()
    try:
        while True:
            job.thread.join(POLL_SECONDS)
            if job.future.done():
                return job.future.result()
            if not wanted():
                raise Abandoned
    finally:
        job.stop()


def with_grace(wanted: Callable[[], bool]) -> Callable[[], bool]:
    """True until `GRACE_SECONDS` after `wanted` was first found false."""
    ends = list[float]()

    def still() -> bool:
        if not ends and not wanted():
            ends.append(time.monotonic() + GRACE_SECONDS)
        return not ends or time.monotonic() < ends[0]

    return still

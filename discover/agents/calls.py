"""The work behind a call. A search runs on when its call has ended, or was cancelled."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from discover.grammar.errors import DiscoverError
from discover.law import Law

Json = dict[str, Any]
_BEAT_SECONDS, _POLL_SECONDS = 1.0, 0.02


@dataclass(eq=False)
class Work:
    """One operation, in a thread of its own."""

    path: Path | None = None
    """What it writes, once that is known."""
    said: str = "working"
    stop: threading.Event = field(default_factory=threading.Event)
    ended: Json | Exception | None = None

    def start(self, operation: Callable[["Work"], Json]) -> "Work":
        def run() -> None:
            try:
                self.ended = operation(self)
            except Exception as error:
                self.ended = error

        threading.Thread(target=run, daemon=True).start()
        return self

    def progress(self, count: int, law: Law | None) -> None:
        self.said = f"{count} programs scored" + (f"; best: {law.text}" if law else "")

    async def result(self, ctx: Context, wait: float = float("inf")) -> Json | None:
        """None if it has not ended after `wait` seconds. Each second, its progress is reported."""
        began, beats = time.monotonic(), 0
        while (waited := time.monotonic() - began) < wait or not self.path:
            if waited >= beats * _BEAT_SECONDS:
                await ctx.report_progress(round(waited, 3), message=self.said)
                beats = int(waited / _BEAT_SECONDS) + 1
            if self.ended is not None:
                break
            await anyio.sleep(_POLL_SECONDS)
        if isinstance(self.ended, DiscoverError):
            raise ToolError(str(self.ended))
        if isinstance(self.ended, Exception):
            raise self.ended
        return self.ended


async def called(ctx: Context, operation: Callable[[], Json]) -> Json:
    return await Work().start(lambda _: operation()).result(ctx) or {}


class Searches:
    """Those that run, and those whose end no call has seen yet."""

    def __init__(self) -> None:
        self._all: list[Work] = []

    def writing(self, path: Path) -> Work | None:
        return next((work for work in self._all if work.path == path), None)

    def running(self, path: Path) -> Work | None:
        own = (work for work in self._all if work.path == path and work.ended is None)
        return next(own, None)

    def start(self, operation: Callable[[Work], Json], path: Path | None = None) -> Work:
        if path and self.running(path):
            raise ToolError(f"a search is writing {path.name}; `show` waits for it, `stop` ends it")
        self._all = [work for work in self._all if not path or work.path != path]
        self._all.append(work := Work(path))
        return work.start(operation)

    async def outcome(self, ctx: Context, work: Work, wait: float) -> Json | None:
        try:
            return await work.result(ctx, wait)
        finally:
            self._all = [each for each in self._all if each is not work or work.ended is None]

"""Time each command by layout and route: python -m benchmarks.timing.commands [LAYOUT]...

A cell has the seconds on a small input, and on one ten times as large. The command line starts a
new process each time. Python and the MCP server stay up, and import what they need at its first
use. Searches have one thread and 30 s. A command that refuses has nan.
"""

import asyncio
import contextlib
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from mcp import Client, StdioServerParameters

import discover
from benchmarks.common import header, row

WORLDS = {
    "series": ("oscillator", "samples", 800),
    "table": (None, "rows", 200),
    "fields": ("fluid", "sites", 32),
    "scale": ("ising", "chains", 3),
    "detections": ("swarm", "frames", 60),
    "images": ("telescope", "frames", 12),
    "symbols": ("sequence", "samples", 5_000),
    "counts": ("interferometer", "settings", 6),
    "words": ("controls", "trials", 300),
}
"""For each layout: its world, the setting that sizes it, and that setting's small value."""
COMMANDS = ("peek", "run", "show", "simulate", "validate", "export", "plot", "report", "audit")
BUDGET = 30


def _sample(layout: str, factor: int, seed: int) -> tuple[str, dict]:
    """A file, and the options that say how to read it."""
    world, setting, size = WORLDS[layout]
    name = f"{layout}-{factor}-{seed}." + ("npz" if layout in ("fields", "images") else "csv")
    if world is None:
        random = np.random.default_rng(seed)
        a, b = random.uniform(1, 5, (2, size * factor))
        y = 3 * a / (2 + b**2) * random.lognormal(0, 0.01, len(a))
        pd.DataFrame({"a": a, "b": b, "y": y}).to_csv(name, index=False)
        return name, {"target": "y"}
    scale = factor**0.5 if layout == "counts" else factor  # its cells are pairs of settings
    experiment = discover.sample_world(world, {setting: round(size * scale)}, seed=seed)
    experiment.save(name)
    return name, dict(experiment.options)


def _calls(layout: str, factor: int) -> Iterator[tuple[str, dict]]:
    """As the MCP server takes them."""
    (data, roles), (other, _) = _sample(layout, factor, 0), _sample(layout, factor, 1)
    study = {"study": f"{factor}.study"}
    yield "peek", {"data": [data], **roles}
    yield "run", {"data": [data], **roles, "out": study["study"], "workers": 1, "budget": BUDGET}
    yield "show", study
    yield "simulate", study | {"out": f"{factor}.csv"}
    yield "validate", study | {"data": [other]}
    yield "export", study | {"to": "latex" if layout not in ("series", "table") else "python"}
    yield "plot", study | {"out": f"{factor}.png"}
    yield "report", study
    yield "preregister", study | {"data": [other]}
    yield "audit", study


def _by_command_line(command: str, arguments: dict) -> None:
    words = [*filter(None, [arguments.pop("study", None)]), *arguments.pop("data", ())]
    for name, value in arguments.items():
        words += [f"--{name}", ",".join(value) if isinstance(value, list | tuple) else str(value)]
    line = [sys.executable, "-m", "discover", command, *words]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def _by_python(command: str, arguments: dict) -> None:
    if command in ("peek", "run"):
        getattr(discover, command)(**arguments)
        return
    study = discover.load(arguments.pop("study"))
    if command == "show":
        study.to_text()
    elif command == "simulate":
        study.selected.simulate()
    else:
        getattr(study.selected if command == "export" else study, command)(**arguments)


async def _timed(layout: str, route: str) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        if route == "MCP":
            server = ["-m", "discover", "mcp", "."]
            parameters = StdioServerParameters(
                command=sys.executable, args=server, env=dict(os.environ)
            )
            client = await stack.enter_async_context(Client(parameters))
        for factor in (1, 10):
            for command, arguments in _calls(layout, factor):
                began = time.perf_counter()
                try:
                    if route == "MCP":
                        if (done := await client.call_tool(command, arguments)).is_error:
                            raise discover.DiscoverError(str(done.content))
                    else:
                        (_by_python if route == "Python" else _by_command_line)(
                            command, {**arguments}
                        )
                except (discover.DiscoverError, subprocess.CalledProcessError) as refusal:
                    print(layout, command, refusal, file=sys.stderr)
                    began = math.nan
                seconds.setdefault(command, []).append(time.perf_counter() - began)
    return seconds


def main() -> None:
    header("layout", "by", *COMMANDS)
    for layout in sys.argv[1:] or WORLDS:
        for route in ("command line", "Python", "MCP"):
            seconds = asyncio.run(_timed(layout, route))
            row(layout, route, *("{:.1f}, {:.1f}".format(*seconds[name]) for name in COMMANDS))


if __name__ == "__main__":
    main()

"""The commands that plan experiments, take in their results, and serve agents."""

import contextlib
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import discover
from discover.cli.common import (
    Budget,
    Data,
    Device,
    Full,
    Json,
    NoAlarms,
    Pairs,
    Plugins,
    Rounds,
    StudyFile,
    TimeFormat,
    Workers,
    app,
    emit_result,
    emit_study,
    numbers,
    option,
    progress_line,
    settings,
)
from discover.grammar.errors import DiscoverError

Vary = Annotated[Pairs, option("A range to choose in, or a list as A,B.", "NAME=LO:HI")]
Limits = Annotated[Pairs, option("Bounds that a column must never leave.", "NAME=LO:HI")]
More = Annotated[
    Pairs, typer.Argument(help="Further ranges after --vary.", metavar="[NAME=LO:HI...]")
]
Spend = Annotated[float, option("The most that may be spent. An experiment costs 1.", "COST")]


def _ranges(flag: str, texts: Pairs) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, text in settings(flag, texts, "NAME=LO:HI").items():
        parts = text.split(":" if ":" in text else ",")
        try:
            if (":" in text or flag == "--limit") and text.count(":") != 1:
                raise ValueError(text)
            found[name] = (
                parts if name == "observe" else (tuple if ":" in text else list)(map(float, parts))
            )
        except ValueError:
            raise DiscoverError(
                f"{flag} takes NAME=LO:HI with two numbers, not {name}={text}"
            ) from None
    return found


@app.command()
def suggest(
    study: StudyFile, more: More = None, vary: Vary = None, limit: Limits = None,
    cost: Annotated[Pairs, option("What a unit of a varied setting costs.", "NAME=V")] = None,
    spend: Spend = math.inf,
    plot: Annotated[Path | None, option("Draw the rivals' forecasts.", "FILE.png")] = None,
    plugin: Plugins = None, as_json: Json = False,
) -> None:  # fmt: skip
    """Name the experiment on which the live rivals disagree most."""
    found = discover.load(study).suggest(
        _ranges("--vary", [*(vary or ()), *(more or ())]), limit=_ranges("--limit", limit),
        cost=numbers("--cost", cost), spend=spend, plugins=plugin or (),
    )  # fmt: skip
    emit_result(found, as_json, plot=plot and found.plot(plot))


@app.command()
def add(
    study: StudyFile, data: Data, budget: Budget = "60s", rounds: Rounds = None,
    workers: Workers = None, plugin: Plugins = None, no_alarms: NoAlarms = False,
    time_format: TimeFormat = None, device: Device = None, full: Full = False,
    as_json: Json = False,
) -> None:  # fmt: skip
    """Score new data as a fresh block, add it to the study, and search on."""
    with progress_line() as progress:
        opened = discover.load(study).add(
            data, budget=budget, rounds=rounds, workers=workers, plugins=plugin or (),
            alarms=not no_alarms, progress=progress, device=device, time_format=time_format,
        )  # fmt: skip
    emit_study(opened, as_json, full)


@app.command()
def explore(
    world: Annotated[str, typer.Argument(help="As `discover world` lists.", metavar="WORLD")],
    more: More = None, vary: Vary = None,
    set: Annotated[Pairs, option("Change one of the world's settings.", "NAME=V")] = None,
    experiments: Annotated[int, option("How many to choose after the first.", "N")] = 5,
    limit: Limits = None, spend: Spend = math.inf,
    strategy: Annotated[str, option("Or random, or space-filling.", "HOW")] = "disagreement",
    out: Annotated[Path | None, option("The new study. By default, WORLD's name.", "STUDY")] = None,
    seed: Annotated[int, option("Decides the noise.", "N")] = 0,
    budget: Budget = "60s", workers: Workers = None, plugin: Plugins = None,
    no_alarms: NoAlarms = False, device: Device = None, full: Full = False, as_json: Json = False,
) -> None:  # fmt: skip
    """Search and experiment by turns in a world."""
    from discover.storage.store import claimed

    with contextlib.nullcontext(out) if out else claimed(Path(Path(world).stem)) as home:
        study = discover.explore(
            world, _ranges("--vary", [*(vary or ()), *(more or ())]), set=settings("--set", set),
            experiments=experiments, limit=_ranges("--limit", limit), spend=spend,
            strategy=strategy,  # type: ignore[arg-type]
            out=home, seed=seed, budget=budget, workers=workers,
            plugins=plugin or (), alarms=not no_alarms, device=device,
            on_step=lambda step, _: print(step.text, file=sys.stderr),
        )  # fmt: skip
    emit_study(study, as_json, full)


@app.command()
def measurable(
    study: StudyFile, more: More = None, vary: Vary = None, plugin: Plugins = None,
    as_json: Json = False,
) -> None:  # fmt: skip
    """Say which constants can no longer be measured within these ranges."""
    varied = _ranges("--vary", [*(vary or ()), *(more or ())])
    found = discover.load(study).measurable(varied, plugins=plugin or ())
    emit_result(found, as_json)


@app.command()
def weigh(
    study: StudyFile,
    protocol: Annotated[Path, typer.Argument(help="What matters to you.", metavar="FILE.toml")],
    budget: Budget = "30s", plugin: Plugins = None, as_json: Json = False,
) -> None:  # fmt: skip
    """Rank the finalists by what you care about: an envelope, a total, a claim."""
    found = discover.load(study).weigh(protocol, budget=budget, plugins=plugin or ())
    emit_result(found, as_json)


@app.command()
def mcp(
    folder: Annotated[
        Path, typer.Argument(help="The only folder that it touches.", metavar="[FOLDER]")
    ] = Path(),
) -> None:
    """Serve these commands to an agent, over standard input and output."""
    from discover.agents import server

    server(folder).run("stdio")

"""The commands that list, check and sample extensions."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import discover
from discover.cli.common import Json, Pairs, Plugins, app, emit, option, settings
from discover.grammar.errors import DiscoverError
from discover.present.printing import columns, to_lists


@app.command()
def modules(plugins: Plugins = None, as_json: Json = False) -> None:
    """List the module types, edits, proposers and worlds."""
    listed = discover.modules(plugins or ())
    rows = [(i.kind, i.name, i.meaning + (f"  [{i.plugin}]" if i.plugin else "")) for i in listed]
    emit({"modules": list(map(asdict, listed))} if as_json else _aligned(rows))


@app.command("check-module")
def check_module(
    plugin: Annotated[
        str, typer.Argument(help="A file, a module, or a built-in's name.", metavar="PLUGIN")
    ],
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Test a plug-in: types, code, passivity of a port, and recovery from simulated data."""
    checks = discover.check_module(plugin, plugins or ())
    failed = [f"{check.name} ({check.check})" for check in checks if not check.passed]
    rows = [("ok" if c.passed else "FAIL", c.name, c.check, c.message) for c in checks]
    emit({"passed": not failed, "checks": list(map(asdict, checks))} if as_json else _aligned(rows))
    if failed:
        raise DiscoverError(f"{len(failed)} of {len(checks)} checks failed: {', '.join(failed)}")


@app.command()
def world(
    name: Annotated[
        str | None, typer.Argument(help="Without it, the worlds are listed.", metavar="[NAME]")
    ] = None,
    set: Annotated[Pairs, option("Change one of the world's settings.", "NAME=V")] = None,
    seed: Annotated[int, option("Decides the noise.", "N")] = 0,
    out: Annotated[Path | None, option("A new file. By default, standard output.", "FILE")] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Sample a world as CSV or .npz, or list the worlds."""
    if name is None:
        if set or out:
            raise DiscoverError("--set and --out need a world's name; `discover world` lists them")
        _list_worlds(plugins or (), as_json)
        return
    experiment = discover.sample_world(
        name, settings("--set", set), seed=seed, plugins=plugins or ()
    )
    table, options = experiment.table, experiment.options
    if out:
        experiment.save(out)
    elif experiment.arrays is not None:
        experiment.csv()
    if as_json:
        rows = to_lists(table)
        emit({"options": options, **({"file": str(out)} if out else {"columns": rows})})
        return
    emit(str(out) if out else experiment.csv().rstrip("\n"))
    if options:
        words = [word for key, value in options.items() for word in (f"--{key}", value)]
        print(f"give `discover run` the options {shlex.join(words)}", file=sys.stderr)


def _list_worlds(plugins: Sequence[str], as_json: bool) -> None:
    from discover.present.views import world_json

    worlds = discover.list_worlds(plugins)
    rows = []
    for each in worlds:
        listed = " ".join(f"{name}={value}" for name, value in each.settings.items())
        rows += [(each.name, each.meaning), *[("", listed)] * bool(listed)]
        ranges = " ".join(f"{name}={k.low:g}:{k.high:g}" for name, k in each.vary.items())
        rows += [("", f"explore varies {ranges}")] * bool(ranges)
    emit({"worlds": list(map(world_json, worlds))} if as_json else _aligned(rows))


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(line[2:] for line in columns(rows))

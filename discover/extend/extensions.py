"""Load plug-ins: files, importable modules, and those that installed packages announce."""

import contextlib
import os
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from discover.grammar import language
from discover.grammar.errors import DiscoverError
from discover.grammar.module import Module
from discover.plugin import NamedProposer, Proposal, View, proposer
from discover.worlds import catalogue
from discover.worlds.world import World

if TYPE_CHECKING:
    from discover.domains.domain import Domain

GROUP = "discover.plugins"
Spec = str | os.PathLike[str]
"""A Python file, an importable module, or `module:name` for one object in it."""
Extension = Module | NamedProposer | World
BUILT_IN: tuple[Extension, ...] = (*language.BUILT_IN, *catalogue.BUILT_IN)
_OURS = "discover itself"


@dataclass(frozen=True)
class Plugin:
    spec: str
    """An absolute path, or a module's name."""
    members: tuple[Extension, ...]
    named: bool = True
    """False if it was loaded only because it is installed."""


@dataclass(frozen=True)
class Extensions:
    """What plug-ins add. Nothing built in is here: these go after the built-in ones."""

    plugins: tuple[Plugin, ...] = ()
    domains: Mapping[str, "Domain"] = field(default_factory=dict)

    @property
    def specs(self) -> tuple[str, ...]:
        """`load_extensions(specs)` gives the same again, in the same order, from any folder."""
        return tuple(plugin.spec for plugin in self.plugins)

    @property
    def modules(self) -> tuple[Module, ...]:
        return tuple(m for p in self.plugins for m in p.members if isinstance(m, Module))

    @property
    def proposers(self) -> tuple[NamedProposer, ...]:
        """Edits are among them."""
        return tuple(m for p in self.plugins for m in p.members if isinstance(m, NamedProposer))

    @property
    def worlds(self) -> tuple[World, ...]:
        return tuple(m for p in self.plugins for m in p.members if isinstance(m, World))


def load_extensions(specs: Sequence[Spec] = ()) -> Extensions:
    """Run the named plug-ins, then the installed ones. Earlier modules get shorter codes."""
    named = [*map(_resolve, [specs] if isinstance(specs, str | os.PathLike) else specs)]
    points = sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value))
    installed = [f"{p.module}:{p.attr}" if p.attr else p.module for p in points]
    owners = {(_sort(member), member.name): _OURS for member in BUILT_IN}
    seen, sources, plugins = list(BUILT_IN), dict[tuple[str, str], str](), []
    domains: dict[str, Domain] = {}
    for spec in dict.fromkeys([*named, *installed]):
        source, values = _run(spec)
        found = [v for v in values if isinstance(v, Extension)]
        layouts = _domains(values, spec, source)
        domains = layouts | domains
        members = []
        for member in found:
            if any(member is other for other in seen):  # imported, not defined here
                continue
            key = (_sort(member), member.name)
            if sources.get(key) == source and owners[key] != spec:  # one file, named in two ways
                continue
            if isinstance(member, NamedProposer):
                owners |= {(key[0], own.name): _OURS for own in built_in_proposers()}
            if key in owners:
                raise DiscoverError(
                    f"plug-in {spec} defines the {key[0]} {member.name}, and so does "
                    f"{owners[key]}; rename one"
                )
            owners[key], sources[key] = spec, source
            seen.append(member)
            members.append(_guarded(member, spec, source))
        if not layouts and all(any(member is own for own in BUILT_IN) for member in found):
            raise DiscoverError(
                f"plug-in {spec} defines nothing; decorate a function with @energy(), @port(), "
                "@drive(), @factor(), @edit, @proposer or @world from discover.plugin"
            )
        plugins.append(Plugin(spec, tuple(members), spec in named))
    return Extensions(tuple(plugins), domains)


def built_in_proposers() -> list[NamedProposer]:
    """Imported late, because the search brings the compiled filter with it."""
    from discover.search.propose.proposers import BUILT_IN

    return [proposer(function) for function in BUILT_IN]


def _sort(member: Extension) -> str:
    """Names need only differ within a sort: a world may be named after a module."""
    if isinstance(member, NamedProposer):
        return "edit or proposer"
    return "module type" if isinstance(member, Module) else "world"


def _resolve(spec: Spec) -> str:
    text = os.fspath(spec)
    dotted = all(part.isidentifier() for part in text.replace(":", ".", 1).split("."))
    if isinstance(spec, str) and dotted and not text.endswith(".py"):
        return text
    path = Path(text).expanduser()
    if not path.is_file():
        raise DiscoverError(f"there is no plug-in file {text!r}")
    return str(path.resolve())


def _run(spec: str) -> tuple[str, list[object]]:
    """The file that a plug-in is in, and all that it holds."""
    # What a plug-in prints must not land in a command's JSON or CSV.
    with blaming(f"plug-in {spec}", spec), contextlib.redirect_stdout(sys.stderr):
        if Path(spec).is_absolute():
            names = runpy.run_path(spec, run_name=Path(spec).stem.strip("_") + "_plugin")
        else:
            held = pkgutil.resolve_name(spec)
            home = sys.modules.get(spec.partition(":")[0])
            alone = {spec: held, "__file__": getattr(home, "__file__", None)}
            names = vars(held) if isinstance(held, ModuleType) else alone
    source = str(Path(names["__file__"]).resolve()) if names.get("__file__") else spec
    return source, list(names.values())


def _domains(values: Sequence[object], spec: str, source: str) -> dict[str, "Domain"]:
    """Imported late, because a domain brings the compiled filter with it."""
    from discover.domains.domain import Domain
    from discover.domains.registry import built_in

    found = {}
    for domain in (v for v in values if isinstance(v, Domain) and v is not built_in(v.name)):
        name = domain.name
        if built_in(name) or name == "long" or name != name.strip().casefold():
            raise DiscoverError(
                f"plug-in {spec}: the layout {name!r} needs a new name, in lower case"
            )
        guard = partial(blaming, f"{name} of plug-in {spec}", source)
        read = domain.read and guard()(domain.read)
        found[name] = replace(domain, read=read, modules=guard()(domain.modules))
    return found


@contextlib.contextmanager
def blaming(who: str, source: str = "") -> Iterator[None]:
    """Turn a failure of a plug-in's code into one line that says where in it."""
    try:
        yield
    except DiscoverError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"{Path(source).name} line {f.lineno}" for f in frames if f.filename == source]
        text = str(error)
        if isinstance(error, SyntaxError) and error.filename:
            lines, text = [f"{Path(error.filename).name} line {error.lineno}"], error.msg
        where = f" at {lines[-1]}" if lines else ""
        message = " ".join(f"{who} failed{where}: {type(error).__name__}: {text}".split())
        raise DiscoverError(message) from error


def _guarded(member: Extension, spec: str, source: str) -> Extension:
    """The same extension, but one that fails in a search names itself."""
    who = f"{member.name} of plug-in {spec}"
    if isinstance(member, Module):
        return replace(member, build=blaming(who, source)(member.build))
    if isinstance(member, World):
        return replace(member, observe=blaming(who, source)(member.observe))

    def propose(view: View) -> list[Proposal]:
        with blaming(who, source):
            return list(member(view))

    return replace(member, propose=propose)

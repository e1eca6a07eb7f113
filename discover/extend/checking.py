"""One call that tells an author what is wrong with an extension."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from discover.columns import Columns, column_options
from discover.extend.extensions import BUILT_IN, Extension, Spec, blaming, load_extensions
from discover.extend.listing import kind_of, of_other_layouts
from discover.extend.module_checks import Flaw, check_code, check_passivity, check_types
from discover.extend.recovery import check_recovery
from discover.extend.rig import Rig
from discover.extend.sampling import Experiment, sample_world
from discover.grammar.errors import DiscoverError
from discover.grammar.module import Kind, Module
from discover.grammar.modules import mechanics
from discover.plugin import NamedProposer
from discover.reading import read
from discover.search.records import Trial, View
from discover.worlds.world import World

CHECKED_KINDS = (Kind.ENERGY, Kind.PORT, Kind.DRIVE, Kind.FACTOR)


@dataclass(frozen=True)
class Check:
    kind: str
    name: str
    check: str
    passed: bool
    message: str


def check_module(plugin: Spec, plugins: Sequence[Spec] = ()) -> list[Check]:
    """Check everything in a plug-in, or one built-in module type or world given by its name.

    Args:
        plugin: A file, an importable module, or a built-in's name.
        plugins: Others whose module types it names.
    """
    if any(listed.name == plugin for listed in of_other_layouts()):
        raise DiscoverError(f"{plugin} is no module of a time series, so has no check")
    members: Sequence[Extension] = [member for member in BUILT_IN if member.name == plugin]
    members = [member for member in members if isinstance(member, World)] or members
    loaded = load_extensions(plugins if members else [plugin, *plugins])
    members = members or loaded.plugins[0].members
    return [check for member in members for check in _checks(member, loaded.modules)]


def _checks(member: Extension, added: Sequence[Module]) -> Iterator[Check]:
    steps: dict[str, Callable[[], str]]
    if isinstance(member, World):
        steps = {"sample": partial(_check_world, member)}
    elif isinstance(member, NamedProposer):
        steps = {"proposals": partial(_check_proposer, member, added)}
    elif member.lift or member.one_body:
        raise DiscoverError(
            f"{member.name} is a chart or a central force, which the rig cannot hold"
        )
    elif member.kind in CHECKED_KINDS:
        checks = {"types": check_types, "code": check_code}
        checks |= {"passivity": check_passivity} if member.kind is Kind.PORT else {}
        checks |= {"recovery": check_recovery}
        steps = {n: partial(_on_rig, check, member, added) for n, check in checks.items()}
    else:
        raise DiscoverError(f"{member.name} is no energy, port, drive or factor, so has no check")
    for name, step in steps.items():
        try:
            with blaming(member.name):
                passed, message = _verdict(step)
        except DiscoverError as error:
            passed, message = False, str(error)
        yield Check(kind_of(member), member.name, name, passed, message)
        if not passed and name in ("types", "code"):  # the later checks would repeat the cause
            return


def _verdict(step: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, step()
    except Flaw as flaw:
        return False, str(flaw)


def _on_rig(check: Callable[[Rig, Module], str], module: Module, added: Sequence[Module]) -> str:
    return check(Rig.around(module, added), module)


def _check_proposer(proposer: NamedProposer, added: Sequence[Module]) -> str:
    """Before the first round, and after one, on a driven damped oscillator."""
    rig = Rig.around(mechanics.spring, added)
    scorer, parent = rig.observe(rig.motion(rig.lower(rig.program), rig.values))
    latest = [Trial(parent, 0, None, float("inf"))]
    views = [
        View(scorer, [], [], [], False, lambda: True),
        View(scorer, [parent], [parent], latest, True, lambda: True),
    ]
    first, again = ([p.program for view in views for p in proposer(view)] for _ in range(2))
    if first != again:
        raise Flaw("it proposes other programs each time, so a search could not be repeated")
    admitted = sum(map(rig.language.admits, first))
    if first and not admitted:
        raise Flaw(f"the grammar admits none of its programs, such as {first[0]}")
    return f"programs proposed for a driven damped oscillator: {admitted} well typed"


def _content(experiment: Experiment) -> object:
    if experiment.arrays is None:
        return experiment.csv()
    return {name: (array.shape, array.tobytes()) for name, array in experiment.arrays.items()}


def _check_world(world: World) -> str:
    experiment = sample_world(world)
    if _content(experiment) != _content(sample_world(world)):
        raise Flaw("one seed gives different samples; draw from np.random.default_rng(seed)")
    with TemporaryDirectory() as folder:
        suffix = "csv" if experiment.arrays is None else "npz"
        experiment.save(path := Path(folder) / f"{world.name}.{suffix}")
        reading = read([path], Columns(**column_options(experiment.options)))
    if reading.question:
        raise Flaw(reading.question)
    names = ", ".join(channel.name for channel in reading.dataset.observed)
    return f"repeatable, and read back as {reading.dataset.rows} rows of {names}"

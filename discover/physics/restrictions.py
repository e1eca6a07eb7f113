"""All that the user said of the law: terms that it must or may not have, starts and factors."""

from collections.abc import Iterator

from discover.evaluators.dataset import Dataset
from discover.evaluators.row_selection import pieces
from discover.evaluators.scaling import even_step
from discover.grammar.constants import term_of
from discover.grammar.errors import DiscoverError
from discover.grammar.knowledge import Knowledge, Scope
from discover.grammar.language import Language
from discover.grammar.module import Kind
from discover.grammar.modules import instrument, runs
from discover.grammar.program import Role, Slot, Term
from discover.grammar.recognise import COEFFICIENTS, recognise, summands
from discover.physics.equations import EquationReader
from discover.physics.lines import lines
from discover.storage.settings import Physics

_GROUPS = {kind.name.lower(): kind for kind in (Kind.ENERGY, Kind.PORT, Kind.DRIVE, Kind.RATE)}


def _forbidden(reader: EquationReader, language: Language) -> tuple[list[Term], list[str]]:
    terms, modules = list[Term](), list[str]()
    for text in reader.physics.forbid:
        if "=" not in text:
            modules += [n for word in text.split(",") for n in _modules(language, word.strip())]
            continue
        system = reader.system([text])
        for slot, summand in ((i, part) for i, right in system.rights for part in summands(right)):
            if (known := recognise(system.slots, slot, summand)) is None:
                raise DiscoverError(
                    f"--forbid cannot match {text!r}; name a module from `discover modules`"
                )
            terms.append(known.term)
    return terms, modules


def _modules(language: Language, word: str) -> list[str]:
    if word == "delay":
        return [word]
    if word in _GROUPS:
        return [module.name for module in language.of_kind(_GROUPS[word])]
    special = [m.name for m in language.modules if m.special_case and m.special_case[0] == word]
    if word == instrument.sensor_noise.name or word not in {m.name for m in language.modules}:
        raise DiscoverError(
            f"--forbid takes a module from `discover modules` or an equation, not {word!r}"
        )
    return [word, *special]


def _noises(language: Language, slots: tuple[Slot, ...], words: list[str]) -> Iterator[Term]:
    """The modules that --require names, at every place that they fit."""
    own = {m.name: m for m in (*language.of_kind(Kind.NOISE), runs.bolus)}
    for word in words:
        if word not in own:
            raise DiscoverError(
                f"write an equation as x' = ... or x'' = ..., or name one of {', '.join(own)}, "
                f"not {word!r}"
            )
        yield from language.terms(slots, own[word])


def _start_time(reader: EquationReader) -> float | None:
    texts = [text for name, text in reader.physics.initial if name in reader.clocks]
    if not texts:
        return None
    first = min(float(run.times[0]) for run in reader.dataset.runs)
    try:
        usable = -float("inf") < float(texts[0]) <= first and len(reader.physics.initial) > 1
    except ValueError:
        usable = False
    if not usable:
        raise DiscoverError(
            f"--initial t takes the time of the other starting values, at most {first:g}"
        )
    return float(texts[0])


def _per_run(reader: EquationReader) -> tuple[str, ...]:
    names = tuple(name.strip() for text in reader.physics.per_run for name in text.split(","))
    known = reader.met - dict(reader.physics.fix).keys() or {
        *COEFFICIENTS.values(),
        "r",
        "x0",
        "tau",
    }
    if names and len(reader.dataset.runs) < 2:
        raise DiscoverError("--per-run needs several runs; name their column with --run")
    for name in (name for name in names if name not in known):
        raise DiscoverError(f"--per-run knows no {name!r}; it takes {', '.join(sorted(known))}")
    return names


def knowledge(physics: Physics, dataset: Dataset, language: Language) -> Knowledge:
    reader, given, asked = (
        EquationReader(dataset, physics),
        [*physics.start, *physics.require],
        lines(physics.require),
    )
    start = reader.program(given) if lines(given).moved else None
    required = list(reader.program(physics.require).terms) if asked.moved else []
    if start:  # a fixed constant would mean nothing if its term could be dropped
        pinned = EquationReader(dataset, Physics(guess=physics.guess)).program(given).terms
        required += [
            t
            for t in start.terms
            if t not in pinned or any(term_of(k) == str(t) for k in reader.fixed if physics.fix)
        ]
    compared = tuple(reader.program([text], binding=False) for text in physics.compare)
    if not start:
        required += reader.starts(reader.system(physics.compare[:1]), alone=True)
    slots = start.slots if start else (Slot(Role.LEVEL),) * language.channels
    required += _noises(language, slots, asked.modules)
    for name in (dict(physics.fix) | dict(physics.guess)).keys() - reader.met:
        raise DiscoverError(
            f"{name!r} is not a constant of any equation in --start, --require or --compare"
        )
    stepped = any(lines([text]).stepped for text in (*given, *physics.compare))
    if stepped and not even_step(pieces(dataset)):
        raise DiscoverError("a map needs rows at even steps; write this law as x' = ...")
    start_time, per_run, hidden = _start_time(reader), _per_run(reader), reader.hidden
    terms, modules = _forbidden(reader, language)
    found = Knowledge(
        start, compared, tuple(dict.fromkeys(required)), tuple(terms), tuple(modules), reader.fixed,
        reader.guesses, reader.names, {}, hidden, start_time, per_run,
    )  # fmt: skip
    for term in (
        term for program in found.programs for term in program.terms if found.forbids(term)
    ):
        raise DiscoverError(f"--forbid rules out {term.module}, which one of your equations needs")
    return found


def declared_factors(physics: Physics, dataset: Dataset) -> dict[int, Scope]:
    """A declaration counts while its context has one value. From several, the search learns."""
    places = {n: j for j, c in enumerate(dataset.context) for n in (c.name, c.symbol)}
    found = {}
    for text in (part.strip() for texts in physics.factor for part in texts.split(",")):
        name, _, scope = (text, "", Scope.COUPLING) if text in places else text.partition(":")
        if name not in places:
            known = ", ".join(channel.name for channel in dataset.context) or "none"
            raise DiscoverError(
                f"--factor takes a context, and {name!r} is not one; the data has {known}. "
                "Name its column with --context"
            )
        if scope not in list(Scope):
            raise DiscoverError(f"--factor {name}: takes one of {', '.join(Scope)}, not {scope!r}")
        values = dataset.settings(dataset.context[places[name]].name)
        if not values.any():
            raise DiscoverError(f"--factor {name} is zero throughout, which hides its terms")
        if len(values) == 1:
            found[places[name]] = Scope(scope)
    return found

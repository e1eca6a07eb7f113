"""From a study's layout to its domain, and so to its reader, grammar and scorer.

Nothing is loaded until it is asked for, and a plug-in only if the user named or installed it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from discover.evaluators.dataset import Dataset
from discover.evaluators.row_selection import RowSelection
from discover.evaluators.scorer import Scorer
from discover.grammar.errors import DiscoverError
from discover.grammar.language import Language
from discover.result import Result

if TYPE_CHECKING:
    from discover.audit.examiners import Searched
    from discover.domains.domain import Domain
    from discover.extend.extensions import Extensions, Spec
    from discover.reading import Source
    from discover.reading.readers import Reader


class UnknownLayout(DiscoverError):
    """No domain of that name is built in or plugged in."""


def _loaded(plugins: "Sequence[Spec]") -> "Extensions":
    from discover.extend.extensions import load_extensions

    return load_extensions(plugins)


def domain_of(layout: str, plugins: "Sequence[Spec]" = ()) -> "Domain":
    from discover.domains.registry import built_in

    if domain := built_in(layout) or _loaded(plugins).domains.get(layout):
        return domain
    raise UnknownLayout(f"these data need the layout {layout!r}; load it with --plugin")


def readers_for(layout: str | None, plugins: "Sequence[Spec]") -> "Mapping[str, Reader]":
    """A plug-in's layout is never guessed, so its reader joins only when one is asked for."""
    from discover.reading.readers import READERS, plugged_in

    added = _loaded(plugins).domains if layout and layout not in READERS else {}
    return {**READERS, **{name: plugged_in(name, d.read) for name, d in added.items() if d.read}}


def read_more(
    result: Result, source: "Source", plugins: "Sequence[Spec]", time_format: str | None = None,
    *, errors: bool = False,
) -> Dataset:  # fmt: skip
    """Other data, read as the study's was, but for a `time_format` of its own."""
    from discover.reading import read_like

    like = result.dataset
    readers = readers_for(domain_of(like.layout, plugins).name, plugins)
    columns = result.settings.columns
    columns = replace(columns, time_format=time_format or columns.time_format)
    return read_like(source, like, columns, readers, errors=errors)


def language_of(result: Result, plugins: "Sequence[Spec]" = ()) -> Language:
    domain = domain_of(result.dataset.layout, plugins)
    wanted = plugins or domain.extensible or domain.takes_modules
    added = _loaded(plugins).modules if wanted else ()
    return domain.language(result, domain.modules(result.dataset), added)


def scorer_of(result: Result, plugins: "Sequence[Spec]" = ()) -> Scorer:
    """On the unsealed data, under the row selection of the study's answer."""
    kind, language = domain_of(result.dataset.layout, plugins).scorer, language_of(result, plugins)
    kind.warm_up()
    return kind(language, result.searched, result.outcome.protocol, replayed=result.replayed)


def searched_of(result: Result, protocol: RowSelection, plugins: "Sequence[Spec]") -> "Searched":
    from discover.audit.examiners import Searched

    return Searched(result.searched, protocol, partial(scorer_of, result, plugins))

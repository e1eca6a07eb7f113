"""What a Ray worker runs, and the form in which its work travels.

Pickles pass only between a search and its own workers. None is ever stored.
"""

import contextlib
import faulthandler
import importlib
import io
import pickle
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from discover.evaluators.results import Scored
from discover.evaluators.scorer import Scorer
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.tasks import Task, results
from discover.grammar.errors import DiscoverError
from discover.grammar.language import BUILT_IN
from discover.grammar.module import Module
from discover.search.execute.executors import Threads, rare_collections

_BUILT_IN = {module.name: module for module in BUILT_IN}
_FROZEN = 3
"""After this many patiences without the GIL, a worker ends itself."""
_held: dict[str, tuple[Scorer, Threads]] = {}
"""This process's scorer, under the name of its data in the object store."""
_tickets = WeakKeyDictionary[Scored, tuple[bytes, bytes]]()
_named = WeakValueDictionary[bytes, Scored]()
_lately = deque[Scored](maxlen=256)


def _ticket(scored: Scored) -> tuple[bytes, bytes]:
    """A name and a pickle. A search and its scorer know a fitted program by its identity, so each
    process keeps one copy of it, however often it travels."""
    if scored not in _tickets:
        _named[name := uuid.uuid4().bytes] = scored
        _tickets[scored] = name, pickle.dumps(scored)
        _lately.append(scored)
    return _tickets[scored]


def _recalled(name: bytes, packed: bytes) -> Scored:
    if (scored := _named.get(name)) is None:
        _named[name] = scored = unpack(packed)
        _tickets[scored] = name, packed
        _lately.append(scored)
    return scored


def _built_in(name: str) -> Module:
    return _BUILT_IN[name]


def pack(thing: object, plugins: Sequence[str] = ()) -> bytes:
    """Plug-ins travel as code, so that their files need not exist on any other node."""
    from ray import cloudpickle

    pickling: Any = cloudpickle

    class Pickler(pickling.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, Scored):
                return _recalled, _ticket(part)
            if isinstance(part, Module) and _BUILT_IN.get(part.name) is part:
                return _built_in, (part.name,)
            if isinstance(part, contextlib._GeneratorContextManager):  # used as a decorator
                return type(part), (part.func, part.args, part.kwds)
            return super().reducer_override(part)

    # A plug-in that was run from a file is in no module, and so goes by value already.
    names = {spec.partition(":")[0] for spec in plugins} & sys.modules.keys()
    with contextlib.ExitStack() as stack:
        for name in names - pickling.list_registry_pickle_by_value():
            pickling.register_pickle_by_value(sys.modules[name])
            stack.callback(pickling.unregister_pickle_by_value, sys.modules[name])
        Pickler(buffer := io.BytesIO()).dump(thing)
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)  # noqa: S301


def pack_scorer(scorer: Scorer, plugins: Sequence[str]) -> bytes:
    try:
        kind: Callable[..., Scorer] = type(scorer)
        arguments = replace(scorer.language), scorer.dataset, scorer.protocol
        return pack(
            partial(kind, *arguments, device=scorer.device, replayed=scorer.replayed), plugins
        )
    except (pickle.PicklingError, TypeError) as error:
        raise DiscoverError(
            f"a plug-in cannot be sent to Ray workers: {error}; "
            "create that object inside its function, or leave out --ray"
        ) from error


@dataclass(frozen=True)
class Batch:
    tasks: Sequence[Task]
    patience_seconds: float


def prepare() -> None:
    """Load the filter. No watch for hangs may run meanwhile: a new node has to compile it."""
    for name in ("discover.domains.series", "scipy.signal"):  # or a round would wait for them
        importlib.import_module(name)
    SeriesScorer.warm_up()


@rare_collections()
def serve(name: str, fetch: Callable[[], bytes], packed: bytes) -> bytes:
    """Run one batch, by the same executor and with the same watch for hangs as without Ray."""
    batch: Batch | Callable[[], object] = unpack(packed)
    if not isinstance(batch, Batch):  # a whole search, from `discover batch`
        return pack(batch())
    if name not in _held:
        _held.clear()
        prepare()
        _held[name] = unpack(fetch())(), Threads(1, batch.patience_seconds)
    scorer, threads = _held[name]
    wound = 0.0

    def wind() -> bool:
        """A hang that holds the GIL stops the watch too. This timer needs no GIL."""
        nonlocal wound
        if time.monotonic() > wound + batch.patience_seconds / 2:
            wound = time.monotonic()
            faulthandler.dump_traceback_later(_FROZEN * batch.patience_seconds, exit=True, file=2)
        return True

    try:
        wind()
        return pack(results(threads, scorer, batch.tasks, wind))
    finally:
        faulthandler.cancel_dump_traceback_later()

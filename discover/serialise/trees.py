"""Records as JSON trees, and back. A dataclass is a dict, unless it has a compact form here."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, get_type_hints

from cattrs import Converter
from cattrs.gen import make_dict_structure_fn
from cattrs.strategies import configure_union_passthrough

from discover.evaluators.dataset import Run
from discover.evaluators.results import Fit
from discover.evaluators.row_selection import RowSelection
from discover.grammar.constants import Constant
from discover.grammar.expr import Expr
from discover.grammar.model import Flow, Model
from discover.grammar.program import Slot, Term
from discover.serialise.upgrade import upgraded

_converter = Converter(
    detailed_validation=False, unstruct_collection_overrides={Sequence: list, tuple: list}
)
configure_union_passthrough(str | None, _converter)  # for unions of literals
to_tree, from_tree = _converter.unstructure, _converter.structure


def store_as_list(kind: type[Any]) -> None:
    """Leave out the names of a dataclass's fields. Those at the end may be missing in a tree."""
    hints = get_type_hints(kind)
    types = {field.name: hints[field.name] for field in fields(kind)}
    writers: list[Any] = []
    readers: list[Any] = []
    _converter.register_unstructure_hook(
        kind, lambda record: [write(getattr(record, name)) for name, write in writers]
    )
    _converter.register_structure_hook(
        kind, lambda row, _: kind(*[read(v, t) for v, (read, t) in zip(row, readers, strict=False)])
    )
    # Filled in afterwards, since a field may be of the class itself.
    writers += [(name, _converter.get_unstructure_hook(t)) for name, t in types.items()]
    readers += [(_converter.get_structure_hook(t), t) for t in types.values()]


_converter.register_structure_hook(float, lambda v, _: v)  # to a digest, 1 is not 1.0
_converter.register_structure_hook(Run, lambda v, _: v)  # its arrays are stored apart, as bytes
for _plain in (Constant, Fit):  # most of what a search stores, and JSON as they stand
    _converter.register_unstructure_hook(_plain, lambda record: vars(record).copy())
_converter.register_unstructure_hook(Expr, Expr.to_json)
_converter.register_structure_hook(Expr, lambda tree, _: Expr.from_json(tree))
for _kind in (Slot, Term, Flow):
    store_as_list(_kind)

_read_model = make_dict_structure_fn(Model, _converter)
_converter.register_structure_hook(Model, lambda tree, kind: _read_model(upgraded(tree), kind))
_read_selection = make_dict_structure_fn(RowSelection, _converter)
_converter.register_structure_hook(  # one that names no edition is older than all that do
    RowSelection, lambda tree, kind: _read_selection({"edition": 0} | tree, kind)
)

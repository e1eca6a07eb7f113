"""JSON, and JSON lines, as nested arrays."""

import json
import re
from typing import Any

from discover.grammar.errors import DiscoverError
from discover.reading.cells import cell_kind
from discover.reading.formats.nested import vector

_SPACE = re.compile(r"\s*")


def json_tree(text: str, label: str) -> tuple[Any, list[str]]:
    decoder, notes = json.JSONDecoder(), []
    documents: list[Any] = []
    end = 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line = text.count("\n", 0, start) + 1
            # The last line is short when a logger was stopped as it wrote.
            rest = text[start:].strip()
            if not documents or "\n" in rest or rest.count("{") <= rest.count("}"):
                at = line if documents else error.lineno
                raise DiscoverError(f"{label}, line {at} is not JSON; correct it") from error
            notes.append(f"{label}: skipped line {line}, which is cut short")
            break
        documents.append(document)
    return _arrays(documents[0] if len(documents) == 1 else documents), notes


def _arrays(node: Any) -> Any:
    """Lists of numbers become arrays, and pandas' ways to write a table become columns."""
    if isinstance(node, list):
        if len(node) > 1 and _is_header(node[0], node[1]):
            return _columns(node[0], node[1:])
        if node and all(isinstance(item, dict) for item in node):
            return node
        return [_arrays(item) for item in node] if (found := vector(node)) is None else found
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("columns"), list) and isinstance(node.get("data"), list):
        return _indexed(node.get("index", []), _columns(node["columns"], node["data"]))
    rows = list(node.values())
    if rows and all(isinstance(row, dict) for row in rows):
        if _is_index(node):
            return _indexed(list(node), {k: vector([row.get(k) for row in rows]) for k in rows[0]})
        if _is_index(rows[0]) and all(row.keys() == rows[0].keys() for row in rows):
            index = list(rows[0])
            return _indexed(index, {k: vector([v[i] for i in index]) for k, v in node.items()})
    return {key: _arrays(value) for key, value in node.items()}


def _is_header(first: Any, second: Any) -> bool:
    def words(row: Any) -> bool:
        return all(isinstance(cell, str) and cell_kind(cell) == "text" for cell in row)

    return isinstance(first, list) and isinstance(second, list) and words(first) > words(second)


def _is_index(node: dict[str, Any]) -> bool:
    return len(node) > 1 and all(cell_kind(key) == "value" for key in node)


def _columns(names: list[Any], rows: list[Any]) -> dict[str, Any]:
    return dict(zip(map(str, names), map(vector, zip(*rows, strict=True)), strict=True))


def _indexed(index: list[Any], columns: dict[str, Any]) -> dict[str, Any]:
    counts_rows = all(str(key) == str(row) for row, key in enumerate(index))
    return columns if counts_rows else {"index": vector(index)} | columns

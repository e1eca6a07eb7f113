"""The folder of a batch: which study belongs to which file, and under which options."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from discover.grammar.errors import DiscoverError

INDEX, TABLE = "batch.json", "results.csv"


def files_of(data: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """A folder stands for the files directly in it, but for hidden ones and a batch's own."""

    def measured(path: Path) -> bool:
        own = path.name in (INDEX, TABLE) and path.with_name(INDEX).exists()
        return path.is_file() and not (own or path.name[0] == "." or path.suffix == ".study")

    found = [
        file
        for path in map(Path, data)
        for file in (sorted(filter(measured, path.iterdir())) if path.is_dir() else [path])
    ]
    for missing in (file for file in found if not file.is_file()):
        raise DiscoverError(f"there is no file {missing}")
    if not found:
        raise DiscoverError("batch needs at least one data file")
    return list(dict.fromkeys(found))


def replace_file(path: Path, content: bytes) -> None:
    """Write a file atomically. A link of that name is not followed."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _stored(out: Path, options: Mapping[str, Any]) -> dict[str, str]:
    if not (out / INDEX).exists():
        if os.path.lexists(out / TABLE):
            raise DiscoverError(f"{out / TABLE} exists and is no batch's; choose another --out")
        return {}
    try:
        index = json.loads((out / INDEX).read_bytes())
        studies, earlier = dict(index["studies"]), dict(index["options"])
        if any(Path(name).name != name or (out / name).is_symlink() for name in studies.values()):
            raise ValueError("a study lies outside the folder")
    except (ValueError, KeyError, TypeError):
        raise DiscoverError(f"{out / INDEX} is no batch's index; choose another --out") from None
    if not any((out / name).exists() for name in studies.values()):
        return {}
    for name in sorted(earlier.keys() | options.keys()):
        if earlier.get(name) != options.get(name):
            option = name.replace("_", "-")
            raise DiscoverError(f"the batch in {out} had another --{option}; choose another --out")
    return studies


def studies_for(files: Sequence[Path], out: Path, options: Mapping[str, Any]) -> list[Path]:
    """The same study as before for a file with the same name and content, and else a new one."""
    given = {name: v for name, v in options.items() if v or (name == "holdout" and v is not None)}
    options = json.loads(json.dumps(given, default=str))
    out.mkdir(exist_ok=True)
    studies, found = _stored(out, options), []
    for file in files:
        with file.open("rb") as content:
            key = f"{hashlib.file_digest(content, 'sha256').hexdigest()} {file.name}"
        if key not in studies:
            stem = "".join(letter if letter.isprintable() else "_" for letter in file.stem)
            names = (f"{stem}{f'-{n}' * (n > 1)}.study" for n in itertools.count(1))
            taken = {name.casefold() for name in studies.values()}
            free = (n for n in names if n.casefold() not in taken and not os.path.lexists(out / n))
            studies[key] = next(free)
        found.append(out / studies[key])
    replace_file(out / INDEX, json.dumps({"options": options, "studies": studies}).encode())
    return found

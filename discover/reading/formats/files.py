"""A path as the files that it holds: itself, or what it unpacks to."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from discover.grammar.errors import DiscoverError
from discover.reading.table import check_bytes, printable

_COMPRESSED: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


class NotATable(DiscoverError):
    """The file holds something else, as a picture or a README beside the data does."""


@dataclass(frozen=True)
class File:
    label: str
    """As messages name it."""
    name: str
    """Without the extension of its compression."""
    open: Callable[[], IO[bytes]]
    """A new stream of its unpacked bytes, which can seek."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()


@contextmanager
def refusing_damage(file: File, fix: str) -> Iterator[None]:
    try:
        yield
    except DiscoverError:
        raise
    except Exception as error:  # the libraries raise a dozen kinds for a damaged file
        raise DiscoverError(
            f"{file.label} is damaged, or not a {file.suffix} file that can be read; {fix}"
        ) from error


def files_at(path: Path) -> list[File]:
    label = printable(path.name)
    if path.is_dir():
        raise DiscoverError(f"{printable(str(path))} is a folder; name the files in it")
    file = File(label, path.name, partial(_open, path, label))
    file = _decompressed(file)
    if file.suffix not in (".zip", ".tar"):
        return [file]
    with file.open() as stream, refusing_damage(file, "pack it again, without a password"):
        members = _members(file, io.BytesIO(stream.read()))
    if not members:
        raise DiscoverError(f"{label} is empty; pack the measurements again")
    return [_decompressed(member) for member in members]


def _open(path: Path, label: str) -> IO[bytes]:
    try:
        check_bytes(label, path.stat().st_size)
        if not path.is_file():
            with path.open("rb") as pipe:
                return _in_memory(pipe, label)
        if not path.stat().st_size:
            raise DiscoverError(f"{label} is empty; export the measurements again")
        return path.open("rb")
    except OSError as error:
        raise DiscoverError(
            f"cannot open {printable(str(path))}: {error.strerror}; check the path"
        ) from error


def _in_memory(stream: IO[bytes], label: str) -> IO[bytes]:
    content = io.BytesIO()
    while block := stream.read(1 << 20):
        content.write(block)
        check_bytes(label, content.tell())
    content.seek(0)
    return content


def _decompressed(file: File) -> File:
    if file.suffix not in _COMPRESSED:
        return file

    def unpack() -> IO[bytes]:
        with (
            file.open() as packed,
            refusing_damage(file, "pack it again"),
            _COMPRESSED[file.suffix](packed) as stream,
        ):
            return _in_memory(stream, file.label)

    name = PurePosixPath(file.name).stem + ".tar" * (file.suffix == ".tgz")
    return replace(file, name=name, open=unpack)


def _members(archive: File, content: IO[bytes]) -> list[File]:
    """Nothing is written to disk, so a member's path or link leads nowhere."""
    entries: list[tuple[str, int, Callable[[], Any]]]
    if archive.suffix == ".zip":
        zipped = zipfile.ZipFile(content)
        infos = [info for info in zipped.infolist() if not info.is_dir()]
        entries = [(i.filename, i.file_size, partial(zipped.open, i)) for i in infos]
    else:
        tar = tarfile.TarFile(fileobj=content)
        entries = [(i.name, i.size, partial(tar.extractfile, i)) for i in tar if i.isfile()]
    check_bytes(archive.label, sum(size for _, size, _ in entries))

    def extract(opener: Callable[[], Any]) -> IO[bytes]:
        with refusing_damage(archive, "pack it again, without a password"), opener() as stream:
            return _in_memory(stream, archive.label)

    return [
        File(f"{archive.label}/{printable(name)}", name, partial(extract, opener))
        for name, _, opener in entries
        if not PurePosixPath(name).name.startswith(".")  # what macOS and editors leave behind
    ]


def check_unpacked(file: File, stream: IO[bytes]) -> None:
    """The size limit, for a format that is a zip archive inside."""
    with zipfile.ZipFile(stream) as zipped:
        check_bytes(file.label, sum(info.file_size for info in zipped.infolist()))
    stream.seek(0)

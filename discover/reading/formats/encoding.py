"""Bytes as text."""

import io
import re
from typing import IO

from discover.reading.formats.files import File, NotATable

# Unicode, and the code pages in which spreadsheets and instruments save text. A header is too
# short to tell these from the dozens of rarer ones.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)
_UNIT_SIGN = re.compile(rb"(?<![\x80-\xff])[%s](?![\x80-\xff])" % "°µ²³±·ºÅØ".encode("cp1252"))
_CONTROL = bytes(code for code in range(32) if code not in b"\t\r\n")
_SAMPLE = 1 << 16


def decoded(file: File, stream: IO[bytes]) -> tuple[io.TextIOWrapper, list[str]]:
    """The text, and a note if it is not in UTF-8."""
    encoding = _detected(sample) if (sample := _sample(stream)) else "cp1252"
    if encoding is None:
        raise NotATable(
            f"{file.label} is not text, and its extension names no other format that can be "
            "read; save it as CSV, .xlsx, .parquet, .h5, .mat, .npz or .wav"
        )
    stream.seek(0)
    plain = encoding.startswith("utf-8") or (encoding == "cp1252" and _is_ascii(stream))
    stream.seek(0)
    notes = [] if plain else [f"{file.label}: the text was read as {encoding.upper()}"]
    return io.TextIOWrapper(stream, encoding, errors="replace"), notes


def _detected(sample: bytes) -> str | None:
    import chardet  # slow to import, and most files are plain ASCII

    return chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]


def _is_ascii(stream: IO[bytes]) -> bool:
    return all(block.isascii() for block in iter(lambda: stream.read(_SAMPLE), b""))


def _sample(stream: IO[bytes]) -> bytes:
    """The lines that show a language. Rows of digits drown it, and 'µm' alone is also Chinese."""
    start = stream.read(4096)
    if start.rstrip(b"\0").count(0) > 4:  # characters of two or four bytes, or no text at all
        return start
    stream.seek(0)
    lines: list[bytes] = []
    while len(lines) < 200 and (block := stream.read(_SAMPLE) + stream.readline(_SAMPLE)):
        if not block.isascii():
            found = block.splitlines(keepends=True)
            lines += [line for line in found if not _UNIT_SIGN.sub(b"", line).isascii()]
    return b"".join(lines).translate(None, _CONTROL)

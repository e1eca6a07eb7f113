"""Headers: their units, their symbols, and the names that users type for them."""

import keyword
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import permutations

from discover.grammar.errors import DiscoverError
from discover.reading.table import Table, listed, quoted

_BASE_UNIT = (
    r"(?:[pnuµμmcdhkMG]?(?:m|s|g|V|A|N|J|W|Hz|Pa|K|T|F|H|L|l|Ω|[Oo]hm|rad|mol|bar|eV)"
    r"|°[CF]?|%|‰|[Dd]eg(?:rees?| ?[CF])?|radians?|[Ss]ec(?:onds?)?|min(?:utes?)?|h|hr|hours?"
    r"|d|days?|yr|years?|[Vv]olts?|amps?|met(?:er|re)s?|px|pixels?|counts?|rpm|rev|dB|ppm|psi"
    r"|in|ft|lb|oz|a\.u\.)(?:\^?-?\d|[²³]|⁻[¹²³])?"
)
UNIT = rf"(?:1/)?{_BASE_UNIT}(?:[/*·]{_BASE_UNIT})*"
"""The common units. Needed only where no brackets say that a word is a unit."""

_WITH_UNIT = [
    re.compile(r"(.+?)\s*[(（]((?:[^()（）]|\([^()]*\))+)[)）]"),
    re.compile(r"(.+?)\s*[\[［]([^\[\]]+)[\]］]"),
    re.compile(r"(.+?)\s+/\s+(\S+)"),
    re.compile(rf"(.+?)\s+in\s+({UNIT})"),
    re.compile(rf"(t|time|Time|[^/]{{2,}}?)/({UNIT})"),
    re.compile(r"(.+?)\s*([%°]|°[CF])"),
]
RUN_LABEL = (
    r"(?:run|trial|rep|replicate|subject|subj|patient|animal|experiment|traj|trajectory)"
    r"(?:id|no|number|name)?|id"
)
"""For `named`: a column that says which run a row is in."""
_RESERVED = {"sin", "cos", "tan", "tanh", "exp", "log", "sqrt", "sign", "Abs", "Min", "Max"}


def split_unit(header: str) -> tuple[str, str]:
    """'angle (rad)', 'angle [rad]' and 'angle / rad' all give ('angle', 'rad')."""
    for pattern in _WITH_UNIT:
        match = pattern.fullmatch(header)
        # x(t) is a function of time and x[0] an element.
        if match and match[2] != "t" and not re.fullmatch(r".*\S[(\[]\d+[)\]]", header):
            return match[1].strip(), match[2].strip()
    return header, ""


def bare(header: str) -> str:
    return split_unit(header)[0]


def folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def named(pattern: str, headers: Iterable[str]) -> list[str]:
    """The headers that match, without unit, case or punctuation."""
    return [n for n in headers if re.fullmatch(pattern, re.sub(r"[\W_]", "", folded(bare(n))))]


def units_differ(first: str, second: str) -> bool:
    return bool(first and second) and folded(first) != folded(second)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Tell repeated headers apart. 't,x,t,x' is two runs side by side."""
    size = len(set(names))
    if 1 < size < len(names) and list(names) == list(names[:size]) * (len(names) // size):
        return [f"{name} Run #{place // size + 1}" for place, name in enumerate(names)]
    found: dict[str, None] = {}
    for name in names:
        stem, unit = split_unit(name)
        count = 1
        while name in found or (count > 1 and name in names):
            count += 1
            name = f"{stem} #{count}" + (f" ({unit})" if unit else "")
        found[name] = None
    return list(found)


def _identifier(header: str, clocked: bool) -> str:
    # Logger Pro puts its data set's name before every column's: 'VideoAnalysis: X'.
    name = unicodedata.normalize("NFKC", bare(header).rpartition(": ")[2])
    if not name.isidentifier():
        spaced = "".join(letter if f"a{letter}".isidentifier() else " " for letter in name)
        name = "_".join(spaced.split()) or "x"
    if not name.isidentifier():
        name = f"x_{name}"
    reserved = keyword.iskeyword(name) or name in _RESERVED or (clocked and name == "t")
    return f"{name}_" if reserved else name


def symbols(headers: Sequence[str], *, clocked: bool = True) -> dict[str, str]:
    """A distinct identifier for each header, clear of those that equations use themselves.

    Unless the data are `clocked`, t is a name like any other.
    """
    wanted = {header: _identifier(header, clocked) for header in headers}
    stems = set(wanted.values())
    found: dict[str, str] = {}
    taken: set[str] = set()
    # A header that is already an identifier has first claim on it.
    for header in sorted(headers, key=lambda h: (wanted[h] != h, wanted[h] != bare(h))):
        stem = symbol = wanted[header]
        if stem.endswith("_dot") and stem != bare(header):
            stem = symbol = f"{stem}_"
        count = 1
        while symbol in taken or (count > 1 and symbol in stems):
            count += 1
            symbol = f"{stem.rstrip('_') or 'x'}_{count}"
        found[header] = symbol
        taken.add(symbol)
    return found


def matches(name: str, headers: Collection[str]) -> list[str]:
    """The headers that `name` fits, by the strictest rule that fits any."""
    name = name.strip()
    if name in headers:
        return [name]
    symbol = symbols(list(headers))

    def paths(header: str) -> Iterator[tuple[str, ...]]:
        return permutations([bare(header), name.replace("/", ".").lstrip(".")])

    # Case is tried before it is ignored: beside a temperature 'T', 't' means 't (s)'.
    rules: list[Callable[[str], bool]] = [
        lambda header: bare(header) == name,
        lambda header: folded(header) == folded(name),
        lambda header: folded(bare(header)) == folded(name),
        lambda header: symbol[header] == name,
        lambda header: folded(symbol[header]) == folded(name),
        # A struct's field or a group's array goes by its whole path, or by the end of it.
        lambda header: any(f".{long}".endswith(f".{short}") for long, short in paths(header)),
    ]
    for rule in rules:
        if found := [header for header in headers if rule(header)]:
            return found
    return []


def split_list(value: str, fits: Callable[[str], object]) -> list[str]:
    """Cut a typed list at its commas, except those inside a name that `fits`."""
    pieces = value.split(",")
    names = []
    while pieces:
        longest = (n for n in range(len(pieces), 1, -1) if fits(",".join(pieces[:n])))
        count = next(longest, 1)
        names.append(",".join(pieces[:count]).strip())
        del pieces[:count]
    return [name for name in names if name]


def match_one(option: str, name: str, headers: Collection[str]) -> str:
    found = matches(name, headers)
    if len(found) > 1:
        raise DiscoverError(f"{option} {quoted(name)} could be {listed(found)}; give the full name")
    if not found:
        raise DiscoverError(
            f"{option}: no column is called {quoted(name)}; the columns are {listed(headers, 40)}"
        )
    return found[0]


def unit_of(table: Table, name: str) -> str:
    return table.columns[name].unit or split_unit(name)[1]

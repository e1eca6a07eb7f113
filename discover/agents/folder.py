"""The one folder that the server touches."""

import contextlib
from pathlib import Path

import discover
from discover.grammar.errors import DiscoverError
from discover.storage.store import claimed
from discover.study import Study


class Folder:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise DiscoverError(f"there is no folder {root}")
        self.root = root.resolve()

    def path(self, name: str | Path) -> Path:
        """Links are followed first, so none leads out."""
        try:
            path = (self.root / name).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise DiscoverError(f"{str(name)!r} is not a usable path") from error
        if self.root not in path.parents:
            raise DiscoverError(
                f"{str(name)!r} is not a file under the folder that this server was given"
            )
        return path

    def paths(self, names: list[str] | None) -> list[Path]:
        return [self.path(name) for name in names or ()]

    def study(self, name: str) -> Study:
        return discover.load(self.path(name))

    def home(self, out: str | None, stem: str) -> contextlib.AbstractContextManager[Path]:
        """For a new study: `out`, or else an unused name."""
        return contextlib.nullcontext(self.path(out)) if out else claimed(self.root / stem)

import numpy as np
import pytest

from discover.grammar.errors import DiscoverError
from discover.reading import Columns, read


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        text = content if isinstance(content, str | bytes) else "\n".join(content) + "\n"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def refusal():
    """The message with which the sources are refused, which must be one line."""

    def refusal(*sources, **options):
        with pytest.raises(DiscoverError) as caught:
            read(sources, Columns(**options))
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.fixture
def swing():
    """Twenty rows of a time and two unrelated signals."""
    t = np.arange(20) * 0.25
    return {"t": t, "x": np.round(np.sin(1.3 * t), 4), "y": np.round(np.cos(t**1.5), 4)}

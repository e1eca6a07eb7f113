import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public measurements, which the repository may not redistribute."""
    folder = os.environ.get("DISCOVER_DATA")
    if not folder:
        pytest.skip("set DISCOVER_DATA to the folder of public measurements")
    return Path(folder)

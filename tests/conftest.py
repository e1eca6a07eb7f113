import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public measurements, which the repository may not redistribute."""
    folder = os.environ.get("DISCOVER_DATA")
    if not folder:
        pytest.skip("set DISCOVER_DATA to the folder of public measurements")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def no_kernel_is_compiled_twice():
    """An array in another order or of another type would cost a user seconds of compiling."""
    yield
    own = (module for name, module in [*sys.modules.items()] if name.startswith("discover."))
    kernels = (
        each
        for module in own
        for each in vars(module).values()
        if type(each).__name__ == "CPUDispatcher" and each.targetoptions.get("nogil")
    )
    assert not {each.__name__: each.signatures for each in kernels if len(each.signatures) > 1}

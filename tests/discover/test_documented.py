"""Whatever `import discover` offers says what each of its arguments is."""

import inspect
import re

import pytest

import discover
from discover.experiments.suggesting import Suggestion
from discover.validation.scores import Validation

OFFERED = [getattr(discover, name) for name in (*discover.__all__, "Regressor")]
METHODS = [
    member
    for kind in (*filter(inspect.isclass, OFFERED), Suggestion, Validation)
    for name, member in vars(kind).items()
    if inspect.isfunction(member) and not name.startswith("_")
]


@pytest.mark.parametrize(
    "function", [*filter(inspect.isfunction, OFFERED), *METHODS], ids=lambda f: f.__qualname__
)
def test_each_argument_is_documented(function):
    text = inspect.getdoc(function)
    assert text
    documented = re.findall(r"^    \**(\w+): \S", text.partition("Args:")[2], re.MULTILINE)
    assert set(documented) == inspect.signature(function).parameters.keys() - {"self"}

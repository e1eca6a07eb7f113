"""The score test must say what a fit would gain."""

import pytest
from support import TIMES, body, dataset, noisy, scored, scorer_of, swing

from discover.evaluators.series.tangent import Tangent
from discover.grammar.variables import value_of, velocity_of


@pytest.mark.parametrize("noise", [(), ("process_noise",)])
@pytest.mark.parametrize("cubic", [0.0, 0.004])
def test_one_pass_gives_the_coefficient_and_the_error_of_a_term_that_is_missing(cubic, noise):
    x = swing(force=lambda t, x, v: -cubic * x**3)[0]
    scorer = scorer_of(dataset(TIMES, noisy(x, 0.003)))
    parent = scored(scorer, body("spring", "viscous", *noise))
    child = scored(scorer, body("spring", "viscous", "cubic_spring", *noise), parent.fit.values)
    tangent = Tangent(scorer.weak_form, parent)
    view = tangent.about(velocity_of(0), ())
    (column,) = view.columns(-(tangent.leaves[value_of(0).leaf][None] ** 3))
    found, error = column @ view.residuals / (column @ column), (column @ column) ** -0.5
    fitted = child.fit.values["cubic_spring(0)/k3"]
    assert found == pytest.approx(fitted, abs=error)
    assert (abs(found) > 3 * error) == bool(cubic)
    if not cubic:
        assert error == pytest.approx(child.fit.errors["cubic_spring(0)/k3"], rel=0.3)

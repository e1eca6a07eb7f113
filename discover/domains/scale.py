"""Tables of couplings: series in the logarithm of a scale, which nothing disturbs."""

from dataclasses import replace

from discover.audit.examiners import ByForecasts
from discover.domains import series
from discover.evaluators.preparation.survey import UNSURVEYED

DOMAIN = replace(
    series.DOMAIN, name="scale", contexts=False, preparation=UNSURVEYED,
    examiner=ByForecasts(surveyed=False),
)  # fmt: skip

"""Every threshold of the search, with its reason. One policy serves all data.

The numbers were set on the project's worlds, ODEBench and the recordings in the benchmarks.
"""

from dataclasses import dataclass

from discover.evaluators.fit import RIVAL_NATS


@dataclass(frozen=True)
class Policy:
    # Which programs are edited
    width: int = 4
    """Parents a round. One is selected, one plain, and the rest keep other roles alive."""
    patience: int = 2
    """Rounds without a gain before the search ends. The last one gets the costly proposers."""
    leaders: int = 3
    """Sets of roles that are followed at once, such as first order against second."""
    crowded_trials: int = 250
    crowded_width: int = 2
    """After a round that large, and with a gain, fewer parents keep the next one short."""
    start_rounds: int = 3
    """The user's own equation is edited this long, however badly it scores."""
    rival_nats: float = RIVAL_NATS
    """About five terms. No edit makes up more, so a fit further behind need not be exact."""
    near_nats: float = 8.0
    """About one term. Once the residuals are white, only a shorter code is left to gain."""
    role_nats_per_value: float = 1.5
    """A seed with other roles may miss by four times as much, and still lead to the law."""
    trail_nats_per_value: float = 0.05
    idle_widening: float = 10.0
    """With the same roles, 5% more error is allowed while rounds gain, and far more when not."""

    # Which edits are fitted
    plain_terms: int = 3
    """An equation with more may be a long way to write a short law, even if it fits perfectly."""
    tested_nats: float = 16.0
    """How far behind its parent the score test may put an edit: the candidate set, and a little."""
    slight_miss: float = 0.005
    """A white law whose free run leaves less of the variance is edited before blocks are sought."""
    sure_nats: float = 200.0
    """A term that Wald's test values at this, among white residuals, is not tried without."""

    # Which programs are fitted again
    same_nats: float = 0.2
    """Two fits of one program differ by this much through their stopping rule alone."""
    refit_nats: float = 25.0
    """A parent that is this much better probably starts its child in another basin."""

    # Which program is selected
    too_close_nats: float = 3.0
    """Odds of 20 to 1. Within them, a decisively better free run outweighs the score."""
    scatter: float = 1.25
    """A gain of g nats varies by √(2g) under white noise, and its estimate by about this factor."""
    ample_values: int = 100
    """With fewer, a scatter or a whiteness is too uncertain to stand in for a proof."""
    few_rows: int = 20
    """Fewer make too few batches for a paired bound."""
    state_nats: float = 7.0
    """About one term. Where a term and an unobserved state explain the same, the state must prove
    itself, or a starting speed could stand in for any cause. It orders programs and scores none."""
    trusted_miss: float = 0.1
    """A free run that leaves more of the variance than this says little about a law."""
    miss_slack: float = 1.25
    """A free run's miss varies by about this factor with its start, so less is not worse."""
    decisive_miss: float = 3.0
    """A miss that is this many times smaller is beyond such chance."""
    driven_miss: float = 2.5
    """No flaw of a sensor lets a law follow an input with a miss so many times smaller."""
    material_miss: float = 0.02
    """The share of the variance that a sensor's flaws may hold. Unseen parts must explain more."""

    # What is kept
    idle_errors: float = 2.0
    """A term whose coefficient is within so many errors of zero does nothing that the data show."""
    prunings: int = 4
    """Rounds that only drop such terms, after a search that was cut short."""
    rivals: int = 8
    unproven: int = 3
    final_rungs: int = 4
    full_pass_share: float = 0.25
    """Of the budget, for scoring the last rungs and the best rivals on all of a long record."""

    def role_reach(self, values: int, rounds: int) -> float:
        """How far a program with other roles may trail. Its first edits gain the most."""
        return self.rival_nats + self.role_nats_per_value * values / rounds**2

    def trail(self, values: int, idle_rounds: int) -> float:
        """How far any other program may trail, and still be edited."""
        widening = 1 + self.idle_widening * idle_rounds
        return self.rival_nats + self.trail_nats_per_value * values * widening


POLICY = Policy()

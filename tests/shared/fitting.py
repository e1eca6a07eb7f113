"""Proposals put straight to an executor."""

from collections import deque

from discover.search.attempt import Attempt


def trials_of(executor, scorer, proposals, wanted=lambda: True):
    tasks = deque(Attempt(proposal, 1) for proposal in proposals)
    return (trial for _, trial in executor.run(scorer, tasks, wanted))

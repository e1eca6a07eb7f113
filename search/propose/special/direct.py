"""The proposer of each layout that has a likelihood of its own."""

import importlib

from discover.evaluators.dataset import Layout
from discover.search.records import Proposer

_HOMES: dict[Layout, str] = {
    "fields": "fields.proposer", "detections": "special.detections", "images": "special.sky",
    "symbols": "special.machines", "counts": "special.outcomes", "words": "special.words",
}  # fmt: skip


def proposer_for(layout: Layout) -> Proposer:
    home = f"discover.search.propose.{_HOMES[layout]}"
    found: Proposer = importlib.import_module(home).propose
    return found

"""The proposer of each layout that has a likelihood of its own."""

import importlib

from discover.evaluators.dataset import Layout
from discover.search.records import Proposer

_HOMES: dict[Layout, str] = {
    "fields": "fields", "detections": "detections", "images": "sky", "symbols": "machines",
    "counts": "outcomes", "words": "words",
}  # fmt: skip


def proposer_for(layout: Layout) -> Proposer:
    found: Proposer = importlib.import_module(f"discover.search.{_HOMES[layout]}").propose
    return found

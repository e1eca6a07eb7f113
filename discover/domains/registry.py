"""The built-in domains. Each is imported only when its layout turns up."""

import importlib

from discover.domains.domain import Domain
from discover.reading.readers import READERS


def built_in(layout: str) -> Domain | None:
    """A study may name any layout, so only a registered name is ever imported."""
    if layout not in READERS:
        return None
    domain: Domain = importlib.import_module(f"discover.domains.{layout}").DOMAIN
    return domain

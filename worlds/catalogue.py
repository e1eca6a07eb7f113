"""The worlds that need no plug-in."""

from discover.worlds.oscillator import oscillator

BUILT_IN = (oscillator,)

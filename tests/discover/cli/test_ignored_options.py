"""An option that would change nothing is refused."""

import numpy as np
import pandas as pd
import pytest
from field_data import wave
from support import TIMES, find, noisy, swing

from discover import DiscoverError

SYMBOLS = {"side": list("LRRLRLLLRR" * 20)}


def test_pysr_on_symbols(tmp_path):
    with pytest.raises(DiscoverError, match=r"--pysr is for time series.* are symbols"):
        find(SYMBOLS, pysr=True, out=tmp_path / "a.study")
    assert not list(tmp_path.iterdir())


def test_a_proposer_on_symbols_is_refused_before_data_is_added(tmp_path):
    plugin = tmp_path / "own.py"
    plugin.write_text(
        "from discover.plugin import proposer\n@proposer\ndef hunch(view):\n    return []\n"
    )
    study = find(SYMBOLS, budget="1ms")
    with pytest.raises(DiscoverError, match="the proposer hunch is for time series"):
        study.add({"side": list("RRLLLRL" * 20)}, plugins=[plugin])
    assert not study.blocks


def test_setting_a_context_that_an_equation_lacks():
    t, starts = TIMES[:150], enumerate([(1, 0), (0, 2)])
    runs = [
        pd.DataFrame({"t": t, "x": noisy(swing(t, start=s)[0], seed=i), "room": 20.0 + i})
        for i, s in starts
    ]
    law = find(runs, context="room").selected
    with pytest.raises(DiscoverError, match="this law ignores room"):
        law.simulate(set={"room": 30})


def test_setting_a_context_that_a_field_law_lacks():
    law = find(wave() | {"batch": np.arange(3)}, rounds=1).selected
    with pytest.raises(DiscoverError, match="this law ignores batch"):
        law.simulate(set={"batch": 7})

import numpy as np

from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.row_selection import ROW_LIMIT, RowSelection, scored_pieces
from discover.grammar.scales import Scales

SCALES = Scales(1.0, 0.0, (0.0,), (1.0,), (0.01,), ((0.0, 0.0, 0.0),))


def driven(horizon):
    times = np.arange(30_000) / 1000
    run = Run(times, {"x": np.sin(times)}, {"u": np.cos(times)})
    data = Dataset((run,), Channel("t", "t"), (Channel("x", "x"),), (Channel("u", "u"),))
    selection = RowSelection(SCALES, (1e-6,), horizon)
    return scored_pieces(data, selection), scored_pieces(data, selection, limit=None)


def test_a_finely_sampled_input_gives_way_before_any_scored_row_does():
    (kept,), (whole,) = driven(horizon=0.2)
    assert len(kept) <= ROW_LIMIT < len(whole)
    np.testing.assert_array_equal(kept.times[kept.seen], whole.times[whole.seen])
    np.testing.assert_array_equal(kept.values[kept.seen], whole.values[whole.seen])
    np.testing.assert_allclose(kept.inputs[:, 0], np.cos(kept.times), atol=2e-3)


def test_an_input_is_kept_as_it_is_when_every_row_is_scored():
    kept, _ = driven(horizon=0.0)
    assert len(kept) > 1 and sum(map(len, kept)) == ROW_LIMIT
    for piece in kept:
        np.testing.assert_array_equal(piece.inputs[:, 0], np.cos(piece.times))

import numpy as np
import pytest

import discover

SKY = discover.sample_world("telescope", {"frames": 12, "stars": 1, "bodies": 0}).arrays


def pixels(arrays):
    dataset = discover.peek(arrays).dataset
    assert dataset.layout == "images"
    return dataset.runs[0].observed["image"]


def test_pixels_that_are_always_zero_are_masked():
    np.testing.assert_array_equal(pixels(SKY), np.where(SKY["image"] == 0, np.nan, SKY["image"]))


def test_the_images_may_come_last_and_in_any_order():
    backwards = {name: values[::-1] for name, values in SKY.items()}
    np.testing.assert_array_equal(
        pixels(backwards | {"image": np.moveaxis(backwards["image"], 0, -1)}), pixels(SKY)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"zoom": None}, "needs 'zoom'"),
        ({"roll": np.zeros(5)}, "needs 'roll'"),
        ({"t": np.full(12, np.nan)}, "the time of each image"),
        ({"dec": 100.0}, "between -90 and 90"),
        ({"band": 8}, "from 0 to 7"),
        ({"image": 0 * SKY["image"]}, "every pixel"),
        ({"image": np.stack([SKY["image"]] * 3, axis=-1)}, "each colour"),
    ],
)
def test_a_flawed_stack_is_refused(refusal, changes, message):
    assert message in refusal(SKY | changes)

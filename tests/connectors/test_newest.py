"""Which result stands for the present."""

import numpy as np
import pytest

from livegp.connectors.newest import Newest
from livegp.connectors.protocols import Results
from livegp.runtime.batch import Batch


@pytest.mark.parametrize(
    ("times", "inputs", "present"),
    [([5, 6, 2], 1.0, 1), ([1e9, *range(30)], 1.0, 30), ([99, *range(30), 99], np.nan, 0)],
    ids=["a late row", "a stray time far ahead", "many lab results"],
)
def test_late_rows_are_passed_over_but_a_wrong_clock_is_not_followed_for_ever(times, inputs, present):
    batch = Batch(np.full((len(times), 1), inputs), np.ones(len(times)), np.array(times, float), None, None)
    assert Newest().row(Results(0, {}, {"batch": batch}), None, np.arange(len(times))) == present

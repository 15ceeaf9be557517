from datetime import timedelta

import numpy as np
import pytest

from livegp import StreamGP, kernels
from livegp.online.kalman.options import read_period


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rbf"}, "must come from livegp.kernels"),
        ({"noise_std": -1}, "must not be negative"),
        ({"inducing": 0}, "count from 1 to 2048"),
        ({"inducing": [[np.nan]]}, "without NaN"),
        ({"periods": "fortnight"}, "a duration such as '1d'"),
        ({"periods": [-3]}, "positive number"),
        ({"alarm_rate": 5}, "share of rows"),
        ({"adaptive": "yes"}, "True, False or None"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        StreamGP(**options)


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"periods": "1d"}, None, "needs dates"),
        ({"kernel": kernels.RBF()}, None, "no exact state-space form"),
        ({"kernel": kernels.RBF(columns="b")}, {"a": 1}, "column 'b'"),
        ({"kernel": kernels.RBF(lengthscale=[1, 2])}, [1.0], "lengthscale"),
        ({"kernel": kernels.RBF(columns="time")}, [1.0], "time_kernel"),
        ({"time_kernel": kernels.Matern(columns=0)}, [1.0], "reads an input"),
        ({"kernel": kernels.RBF() + kernels.White()}, [1.0], "cannot run a White"),
        ({"inducing": np.zeros((3, 2))}, [1.0], "2 columns, but there are 1"),
    ],
)
def test_options_that_do_not_suit_the_first_row_are_named(options, x, message):
    model = StreamGP(**options)
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, 1.0)
    assert model.hyperparameters == {}


def test_periods_in_any_spelling():
    assert {read_period(p) for p in ("1d", "24 H", "1440min", timedelta(days=1), np.timedelta64(24, "h"))} == {
        (86400.0, True)
    }
    assert read_period("12") == read_period(12) == (12.0, False)


def test_an_input_may_be_called_time():
    model = StreamGP(kernels.RBF(columns="time"))
    x = np.linspace(0, 6, 50)
    model.learn_many({"time": x, "other": -x}, np.sin(x))
    assert model.hyperparameters["lengthscale"].shape == (1,)


@pytest.mark.parametrize("seed", range(40))
def test_wild_streams_give_finite_bands(seed):
    rng = np.random.default_rng(seed)
    inputs, rows = rng.choice([0, 1, 3]), 700
    pieces = [
        lambda n: rng.normal(size=n),
        lambda n: np.zeros(n),
        lambda n: np.arange(n) * 1.0,
        lambda n: rng.standard_cauchy(n),
        lambda n: rng.integers(2, size=n) * 1.0,
        lambda n: np.full(n, np.nan),
        lambda n: np.full(n, -999.0),
        lambda n: np.exp(np.arange(n) / 20),
    ]

    def column():
        lengths = np.diff([0, *np.sort(rng.integers(rows, size=3)), rows])
        parts = [pieces[rng.integers(len(pieces))](n) * 10.0 ** rng.choice([0, 0, -9, 9]) for n in lengths]
        return np.concatenate(parts) * 10.0 ** rng.choice([0, 0, -60, 60])

    X = np.column_stack([column() for _ in range(inputs)]) if inputs else None
    t = np.cumsum(rng.choice([0, 1, 1, 1, 1, -5, 1e4], rows)) if seed % 2 else None
    model = StreamGP()
    for prediction in (model.learn_many(X, column(), t), model.forecast(50)):
        assert np.isfinite([prediction.mean, prediction.std, prediction.latent_std]).all()
        assert (prediction.std > 0).all()

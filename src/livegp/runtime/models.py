"""A run's models, by key."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from livegp.runtime.columns import Columns
from livegp.runtime.sensor import Sensor
from livegp.runtime.settings import engine_class, model_arguments
from livegp.tables.options import quoted

MOST_KEYS = 10_000  # a few gigabytes of models
_WARM_UP_ROWS = 300  # enough to pass through the first refits, and so through all compiled code


@dataclass
class ModelStore:
    """The models' options, and a `Sensor` for each key. The only key is None where there is no key column."""

    engine: str = "auto"
    settings: dict[str, Any] = field(default_factory=dict)
    sensors: dict[str | None, Sensor] = field(default_factory=dict)

    def require(self, engine: str | None, settings: Mapping[str, Any], path: str | None) -> None:
        """Raise if any of these options would change the models, which were saved in `path`."""
        saved = {"engine": self.engine, **self.settings}
        for name, value in {"engine": engine or self.engine, **settings}.items():
            if saved.get(name) != value:
                before = f"with {name} {saved[name]!r}" if name in saved else f"without setting {name}"
                raise ValueError(
                    f"The model in {path} was started {before}, and cannot change to {value!r}. "
                    "Leave the option out, or start a new state file."
                )

    def new_model(self) -> Any:
        """An untrained model with these options."""
        model = engine_class(self.engine)
        try:
            return model(**model_arguments(model, self.settings))
        except TypeError as error:
            raise ValueError(f"The options {self.settings} do not suit {model.__name__}: {error}") from error

    def take(self, keys: Collection[str | None]) -> dict[str | None, Sensor]:
        """The sensors of `keys`, made if they are new. Only those taken here ever change."""
        new = [key for key in keys if key not in self.sensors]
        if len(self.sensors) + len(new) > MOST_KEYS:
            raise ValueError(
                f"The key column has more than {MOST_KEYS:,} values, such as {quoted(str(new[-1]))}. "
                "Each gets a model of its own, so --key should name the sensor. Split a larger fleet over several runs."
            )
        self.sensors |= {key: Sensor(self.new_model()) for key in new}
        return {key: self.sensors[key] for key in keys}

    def rehearse(self, columns: Columns) -> None:
        """Predict one made-up row, so that a model unfit for `columns` is refused before anything is written."""
        if columns.key and None in self.sensors:
            raise ValueError("A single saved model cannot serve several keys. Leave out --key, or start a new state.")
        sensor = next(iter(self.sensors.values()), None) or Sensor(self.new_model())
        when = datetime(2000, 1, 1) if columns.is_dated else 0.0
        sensor.model.predict_one(
            dict.fromkeys(sensor.input_names(columns), 0.0) or None, when if columns.time else None
        )

    def warm_up(self) -> None:
        """Compile the engine, on made-up rows and a model that is thrown away."""
        X = np.random.default_rng(0).random((_WARM_UP_ROWS, 2))
        engine_class(self.engine)().learn_many(X[:, :1], X.sum(axis=1)).interval()

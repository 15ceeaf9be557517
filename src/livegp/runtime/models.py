"""A run's models, by key."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegp.runtime.columns import Columns
from livegp.runtime.machine import Machine
from livegp.runtime.sensor import Sensor
from livegp.runtime.settings import MONITOR, engine_class, model_arguments
from livegp.tables.names import listing
from livegp.tables.options import quoted

MOST_KEYS = 10_000  # a few gigabytes of models
_WARM_UP_ROWS = 300  # enough to pass through the first refits, and so through all compiled code


@dataclass
class ModelStore:
    """The models' options, and a `Sensor` or `Machine` for each key. Without a key column, the only key is None."""

    engine: str = "auto"
    settings: dict[str, Any] = field(default_factory=dict)
    sensors: dict[str | None, Any] = field(default_factory=dict)

    @classmethod
    def adopting(cls, engine: str, model: Any) -> "ModelStore":
        """A store of one model that was made elsewhere."""
        store = cls(engine, {"reference": Machine.spelled(model.reference)} if engine == MONITOR else {})
        store.sensors[None] = store.kind(model, is_adopted=True)
        return store

    @property
    def kind(self) -> type[Sensor] | type[Machine]:
        """What feeds each model."""
        return Machine if self.engine == MONITOR else Sensor

    def require(self, engine: str | None, settings: Mapping[str, Any], path: str | None) -> None:
        """Raise if any of these options would change the models, which were saved in `path`."""
        if (engine == MONITOR) != (self.engine == MONITOR):
            command = "watch" if self.engine == MONITOR else "run"
            raise ValueError(f"{path} is a state for livegp {command}. Use that command, or start a new state file.")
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

    def take(self, keys: Collection[str | None]) -> dict[str | None, Any]:
        """The sensors of `keys`, made if they are new. Only those taken here ever change."""
        new = [key for key in keys if key not in self.sensors]
        if len(self.sensors) + len(new) > MOST_KEYS:
            raise ValueError(
                f"The key column has more than {MOST_KEYS:,} values, such as {quoted(str(new[-1]))}. "
                "Each gets a model of its own, so --key should name the sensor. Split a larger fleet over several runs."
            )
        self.sensors |= {key: self.kind(self.new_model()) for key in new}
        return {key: self.sensors[key] for key in keys}

    def rehearse(self, columns: Columns) -> None:
        """Refuse a model that is unfit for `columns`, before anything is written."""
        if columns.key and None in self.sensors:
            raise ValueError("A single saved model cannot serve several keys. Leave out --key, or start a new state.")
        (next(iter(self.sensors.values()), None) or self.kind(self.new_model())).rehearse(columns)

    def monitor(self, key: str | None) -> Any:
        """The monitor of one machine."""
        if self.engine != MONITOR or not self.sensors:
            raise ValueError("No machine has been watched so far.")
        if key not in self.sensors:
            keys = listing([known for known in self.sensors if known is not None])
            raise ValueError(f"Name the machine with --key: {keys}." if keys else "There is one machine: omit --key.")
        return self.sensors[key].model

    def warm_up(self) -> None:
        """Compile the engine, on made-up rows and a model that is thrown away."""
        X = np.random.default_rng(0).random((_WARM_UP_ROWS, 2))
        if self.engine == MONITOR:
            engine_class(MONITOR)(_WARM_UP_ROWS - 1).learn_many(np.c_[X, X.prod(axis=1)]).expected.interval()
        else:
            engine_class(self.engine)().learn_many(X[:, :1], X.sum(axis=1)).interval()

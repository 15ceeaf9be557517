"""A run's models, by key."""

from collections.abc import Collection, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegp.connectors.protocols import Fields
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.machine import Machine
from livegp.runtime.sensor import Sensor
from livegp.runtime.settings import MONITOR, engine_class, model_arguments
from livegp.storage.shelved import Shelved, pack
from livegp.tables.names import listing
from livegp.tables.options import quoted

MOST_KEYS = 100_000  # a gigabyte of young models, and ten or more of mature ones
ALWAYS_AWAKE = 256  # models, in about 100 MB. Further ones are packed between their rows, which takes milliseconds
_MOST_AWAKE = 4096  # if their rows keep coming a few at a time, as from a feed
_FEW_ROWS = 200  # which cost less than the packing
_WARM_UP_ROWS = 300  # enough to pass through the first refits, and so through all compiled code


@dataclass
class ModelStore:
    """The models' options, and a `Sensor` or `Machine` for each key. Without a key column, the only key is None."""

    engine: str = "auto"
    settings: dict[str, Any] = field(default_factory=dict)
    sensors: Shelved = field(default_factory=Shelved)

    def __post_init__(self) -> None:
        self._visited: set[str | None] = set()
        if isinstance(plain := self.sensors, dict):
            self.sensors = Shelved()
            self.sensors.update(plain)

    def __getstate__(self) -> dict[str, Any]:
        sensors = self.sensors if self.is_fleet else dict(self.sensors)
        return {"engine": self.engine, "settings": self.settings, "sensors": sensors}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @property
    def is_fleet(self) -> bool:
        """Whether there are models by key."""
        return bool(self.sensors) and None not in self.sensors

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

    def text_inputs(self) -> list[str] | None:
        """The only inputs that the models can take as text; None for any."""
        model = self.sensors[None].model if None in self.sensors else self.new_model()
        return [] if self.engine == MONITOR else model.text_inputs()

    def rows(self, key: str | None) -> int:
        """How many rows a key has had, which costs no loading."""
        return int(self.sensors.awake[key].rows if key in self.sensors.awake else self.sensors.note(key)[0])

    def lasting(self, key: str | None) -> list[list[str]]:
        """The kind and sentence of what is amiss with a key now, which costs no loading."""
        return self.sensors.awake[key].lasting() if key in self.sensors.awake else self.sensors.note(key)[-1]

    def new_sensor(self) -> Any:
        """What feeds an untrained model."""
        return self.kind(self.new_model())

    def check_room(self, keys: Collection[str | None]) -> None:
        """Refuse `keys` if there would be too many."""
        new = [key for key in keys if key not in self.sensors]
        if len(self.sensors) + len(new) > MOST_KEYS:
            raise ValueError(
                f"The key column has more than {MOST_KEYS:,} values, such as {quoted(str(new[-1]))}. "
                "Each gets a model of its own, so --key should name the sensor. Split a larger fleet over several runs."
            )

    def take(self, key: str | None) -> Any:
        """The sensor of `key`, made if it is new. Only one that is taken here may be changed."""
        self.sensors[key] = sensor = self.sensors[key] if key in self.sensors else self.new_sensor()
        return sensor

    def learn(self, key: str | None, batch: Batch, columns: Columns, keeps_paths: bool) -> Fields:
        """Give one key its rows, and then pack it unless there is room to keep it awake."""
        is_busy = key in self._visited and len(batch) < _FEW_ROWS
        stays = key in self.sensors.awake or len(self.sensors.awake) < (_MOST_AWAKE if is_busy else ALWAYS_AWAKE)
        fields: Fields = (sensor := self.take(key)).learn(batch, columns, keeps_paths)
        self._visited.add(key)
        if not stays:
            self.sensors.put_stashed(key, self.sensors.stash.put(pack(sensor)), sensor.note())
        return fields

    def rehearse(self, columns: Columns) -> None:
        """Refuse a model that is unfit for `columns`, before anything is written."""
        if columns.key and None in self.sensors:
            raise ValueError("A single saved model cannot serve several keys. Leave out --key, or start a new state.")
        (next(iter(self.sensors.values()), None) or self.new_sensor()).rehearse(columns)

    def monitor(self, key: str | None) -> Any:
        """The monitor of one machine."""
        if self.engine != MONITOR or not self.sensors:
            raise ValueError("No machine has been watched so far.")
        if key not in self.sensors:
            keys = listing([known for known in self.sensors if known is not None])
            raise ValueError(f"Name the machine with --key: {keys}." if keys else "There is one machine: omit --key.")
        return self.take(key).model

    def warm_up(self) -> None:
        """Compile the engine, on made-up rows and a model that is thrown away."""
        X = np.random.default_rng(0).random((_WARM_UP_ROWS, 2))
        if self.engine == MONITOR:
            engine_class(MONITOR)(_WARM_UP_ROWS - 1).learn_many(np.c_[X, X.prod(axis=1)]).expected.interval()
        else:
            engine_class(self.engine)().learn_many(X[:, :1], X.sum(axis=1)).interval()


_DICT: Any = dict  # type checkers know of no class that is both kinds of mapping


class Models(MutableMapping[Any, Any], _DICT):
    """A dict of a fleet's models, each of which is loaded when it is first asked for."""

    __len__, __contains__ = _DICT.__len__, _DICT.__contains__
    __setitem__, __delitem__ = _DICT.__setitem__, _DICT.__delitem__

    def __init__(self, sensors: Shelved) -> None:
        _DICT.__init__(self, dict.fromkeys(sensors, sensors))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(found := _DICT.__getitem__(self, key), Shelved):
            found = self[key] = found[key].model
        return found

    def __iter__(self) -> Iterator[Any]:  # an override, so that copies are made through `__getitem__`
        return _DICT.__iter__(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return f"<models of {len(self):,} keys: {listing(list(self))}>"

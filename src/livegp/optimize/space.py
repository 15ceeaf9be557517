"""A search space as the unit cube: conversion, known constraints, and ways to pick points in it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize import rules
from livegp.optimize.dimensions import Categorical, Fixed, Real, as_dimension

MOST_DIMENSIONS = 200
_NEWTON_STEPS = 12  # a linear constraint takes one, and each bound that it runs into another
_DIFFERENCE = 1e-6  # the step of finite differences, whose error only slows Newton's method

Params = dict[str, Any]
Constraint = str | Callable[[Params], bool]


class SpaceExhausted(ValueError):
    """Every point that the constraints allow is finished or pending."""


class Space:
    """Named dimensions, and the constraints between them. ``U`` is ``(n, d)`` coordinates."""

    def __init__(self, dimensions: Mapping[str, Any]) -> None:
        if not isinstance(dimensions, Mapping) or not 0 < len(dimensions) <= MOST_DIMENSIONS:
            raise ValueError(
                f"space must be a dict of 1 to {MOST_DIMENSIONS} inputs, such as {{'x': (0, 1), 'kind': ['a', 'b']}}."
            )
        self.dimensions = {}
        for name, given in dimensions.items():
            try:
                self.dimensions[name] = as_dimension(given)
            except ValueError as error:
                raise ValueError(f"Input {name!r}: {error}") from None
        self.constraints: tuple[Constraint | None, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        # A file holds no code. None marks a function that must be given again.
        return vars(self) | {"constraints": tuple(c if isinstance(c, str) else None for c in self.constraints)}

    def constrain(self, constraints: Constraint | Sequence[Constraint]) -> None:
        """Replace the constraints."""
        given = (constraints,) if isinstance(constraints, str) or callable(constraints) else tuple(constraints)
        for constraint in given:
            if isinstance(constraint, str):
                rules.check(constraint, self._columns(np.full((1, len(self)), 0.5)))
            elif not callable(constraint):
                raise ValueError(f"A constraint is text such as 'a + b <= 1', or a function. Got {constraint!r}.")
        self.constraints = given

    def fixing(self, values: Mapping[str, Any] | None) -> "Space":
        """Return the part of the space where some inputs have these values. Its coordinates are the same."""
        if values is not None and not (isinstance(values, Mapping) and values.keys() <= self.dimensions.keys()):
            raise ValueError(f"fixed must be a dict with some of the keys {list(self.dimensions)}, got {values!r}.")
        if not values:
            return self
        part = Space(self.dimensions)
        part.constraints = self.constraints
        for name, value in values.items():
            try:
                part.dimensions[name] = Fixed(self.dimensions[name], value)
            except ValueError as error:
                raise ValueError(f"The fixed input {name!r} {error}.") from None
        return part

    def __len__(self) -> int:
        return len(self.dimensions)

    @property
    def size(self) -> float:
        """The number of points, constraints aside."""
        return math.prod(float(dimension.size) for dimension in self.dimensions.values())

    @property
    def continuous(self) -> Any:
        """A mask of the dimensions that take any value in a range."""
        return np.array([dimension.size == math.inf for dimension in self.dimensions.values()])

    @property
    def unordered(self) -> Any:
        """A mask of the dimensions whose coordinates are only labels."""
        return np.array([isinstance(dimension, Categorical) for dimension in self.dimensions.values()])

    def encode(self, params: Mapping[str, Any]) -> Array:
        """Return the coordinates of a point."""
        if not hasattr(params, "keys") or set(params.keys()) != set(self.dimensions):
            raise ValueError(f"A point must be a dict with the keys {list(self.dimensions)}, got {params!r}.")
        u = np.empty(len(self))
        for j, (name, dimension) in enumerate(self.dimensions.items()):
            try:
                u[j] = dimension.encode(params[name])
            except ValueError as error:
                raise ValueError(f"{name!r} {error}.") from None
            if abs(u[j]) > 1000:
                raise ValueError(f"{name!r} is {params[name]!r}, far outside {dimension}. Check its unit.")
        return u

    def encode_all(self, points: Iterable[Any]) -> Array:
        """Return the coordinates of each point."""
        return np.array([self.encode(params) for params in points]).reshape(-1, len(self))

    def decode(self, U: Array) -> list[Params]:
        """Return the point at each row."""
        columns = [dimension.decode(u) for dimension, u in zip(self.dimensions.values(), U.T, strict=True)]
        return [dict(zip(self.dimensions, row, strict=True)) for row in zip(*columns, strict=True)]

    def snap(self, U: Array) -> Array:
        """Move each row to the nearest point within the bounds."""
        U = U.clip(0, 1)
        for j, dimension in enumerate(self.dimensions.values()):
            U[:, j] = dimension.snap(U[:, j])
        return U

    def latin_hypercube(self, count: int, rng: np.random.Generator) -> Array:
        """Return points that fall once into each of `count` equal slices of every dimension."""
        slices = rng.permuted(np.tile(np.arange(count), (len(self), 1)), axis=1).T
        return self.snap((slices + rng.random(slices.shape)) / count)

    def grid(self) -> Array:
        """Return every point of a discrete space."""
        dimensions, place = list(self.dimensions.values()), np.arange(int(self.size))
        U = np.empty((len(place), len(self)))
        for j, dimension in enumerate(dimensions):
            place, index = np.divmod(place, int(dimension.size))
            U[:, j] = dimension.coordinate(index)
        return U

    def neighbours(self, U: Array) -> Array:
        """Return the points that differ from a row in one discrete dimension: any other label, or a few steps."""
        found = [np.empty((0, len(self)))]
        for j, dimension in enumerate(self.dimensions.values()):
            if dimension.size < math.inf:
                size, labels = int(dimension.size), isinstance(dimension, Categorical)
                index = dimension.index(U[:, j])[:, None] + (np.arange(1, size) if labels else [-3, -2, -1, 1, 2, 3])
                moved = np.repeat(U, index.shape[1], axis=0)
                moved[:, j] = dimension.coordinate(index % size if labels else index.clip(0, size - 1.0)).ravel()
                found.append(moved)
        return np.concatenate(found)

    def allows(self, U: Array) -> Any:
        """Return a mask of the rows that meet every constraint."""
        allowed = np.ones(len(U), bool)
        for constraint in self.constraints:
            if constraint is None:
                raise ValueError(
                    "This optimiser was saved with a function as a constraint, and files hold no code. "
                    "Give the constraints again: optimizer.constraints = [...]."
                )
            if isinstance(constraint, str):
                allowed &= rules.holds(constraint, self._columns(U))
                continue
            answers = np.array([constraint(params) for params in self.decode(U[allowed])])
            if len(answers) and (answers.dtype != bool or answers.ndim > 1):
                raise ValueError(f"A constraint must return True (allowed) or False, got {answers[0]!r}.")
            allowed[allowed] = answers
        return allowed

    def settle(self, U: Array) -> Array:
        """Return valid points near the rows of `U`, dropping those for which none is found."""
        if not self.constraints:
            return self.snap(U)
        U = self.snap(self.project(U.clip(0, 1), ~self.unordered))
        U = U if self.continuous.all() else self.project(U, self.continuous)
        return U[self.allows(U)]

    def project(self, U: Array, free: Any) -> Array:
        """Move the `free` coordinates onto the written constraints that they break, by least-norm Newton steps.

        This reaches thin regions, such as a mixture whose shares add up to 1, which sampling never would.
        """
        if not U[:, free].size or not any(isinstance(constraint, str) for constraint in self.constraints):
            return U
        U, rows, active = U.copy(), np.arange(len(U)), False
        shifts = _DIFFERENCE * np.vstack([np.zeros(len(self)), np.eye(len(self))[free]])
        for _ in range(_NEWTON_STEPS):
            shifted = self._excesses((U[rows, None] + shifts).reshape(-1, len(self)), free)
            shifted = shifted.reshape(len(rows), len(shifts), -1)
            excess, slopes = shifted[:, 0], (shifted[:, 1:] - shifted[:, :1]) / _DIFFERENCE
            size = np.linalg.norm(slopes, axis=1) + 1e-300
            broken = excess > 1e-14 * size
            going = broken.any(axis=1)
            if not going.any():
                break
            # A bound once broken stays in the system, or a corner would be approached in an endless zigzag.
            active = (active | broken)[going]
            rows, excess, slopes, size = rows[going], excess[going], slopes[going], size[going]
            u = U[rows][:, free]
            push = -(slopes * broken[going][:, None]).sum(axis=2)
            blocked = ((u <= 0) & (push < 0)) | ((u >= 1) & (push > 0))
            J = slopes / size[:, None] * active[:, None] * ~blocked[:, :, None]
            gram = J.mT @ J + 1e-9 * np.eye(J.shape[2])
            step = J @ np.linalg.solve(gram, (excess.clip(-size, size) / size * active)[:, :, None])
            U[np.ix_(rows, free)] = (u - step[:, :, 0]).clip(0, 1)
        return U

    def _excesses(self, U: Array, relaxed: Any) -> Array:
        columns = self._columns(U, relaxed)
        found = [
            excess for rule in self.constraints if isinstance(rule, str) for excess in rules.excesses(rule, columns)
        ]
        excesses = np.column_stack(np.broadcast_arrays(np.zeros(len(U)), *found))
        return np.where(np.abs(excesses) < 1e140, excesses, 0.0)

    def _columns(self, U: Array, relaxed: Any = None) -> dict[str, Any]:
        """Return the values by name, as floats wherever they are numbers."""
        columns = {}
        for j, (name, dimension) in enumerate(self.dimensions.items()):
            if isinstance(dimension, Real):
                smooth = relaxed is not None and relaxed[j]
                columns[name] = dimension.relaxed(U[:, j]) if smooth else dimension.numbers(U[:, j])
            else:
                choices = dimension.decode(dimension.coordinate(np.arange(dimension.size, dtype=float)))
                kind = float if all(isinstance(choice, int | float | np.number) for choice in choices) else object
                columns[name] = np.fromiter(choices, kind)[dimension.index(U[:, j]).astype(int)]
        return columns

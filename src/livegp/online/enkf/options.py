"""EnKFGP's arguments, checked once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import LARGEST
from livegp.core.checks import check_choice, check_number, numbers, whole
from livegp.core.parameters import Parameter, fixed
from livegp.kernels import Kernel
from livegp.online.enkf.constants import NEIGHBORS, POINTS, RANDOM_WALK, RECURSIVE_POINTS
from livegp.online.enkf.terms import check_kernel, is_stationary

VARIANTS = ("joint", "dual", "liu-west", "resample")
ANALYSES = ("sqrt", "perturbed")
PLACEMENTS = ("greedy", "grid", "quantile", "kmeans")
MOST_POINTS, MOST_MEMBERS, MOST_NEIGHBORS = 1000, 50_000, 512


@dataclass
class Options:
    """The arguments of `livegp.EnKFGP`, which describes them. Those that may be None for "automatic" stay None."""

    variant: str
    n_members: Any
    inducing: Any
    kernel: Kernel | None
    analysis: str
    placement: str | None
    neighbors: Any
    noise_std: Any
    mean: float | None
    process_noise: Any
    random_walk: Any
    pull: float
    discount: float
    resample_interval: int
    inflation: float
    localization: float | None
    evidence: bool | None

    def __post_init__(self) -> None:
        check_choice("variant", self.variant, VARIANTS)
        check_choice("analysis", self.analysis, ANALYSES)
        check_choice("evidence", self.evidence, (True, False, None))
        check_number("pull", self.pull, 0, 1)
        check_number("discount", self.discount, 0.5, 1)
        check_number("inflation", self.inflation, 1, 1.5)
        check_number("mean", self.mean, -LARGEST, LARGEST, optional=True)
        check_number("localization", self.localization, 0.1, math.inf, optional=True)
        self.resample_interval = whole("resample_interval", self.resample_interval, 1, 10**6)
        self.n_members = whole("n_members", self.n_members, 8, MOST_MEMBERS, optional=True)
        self.neighbors = whole("neighbors", self.neighbors, 0, MOST_NEIGHBORS, optional=True)
        if self.kernel is not None:
            check_kernel(self.kernel)
        if self.noise_std is not None and not isinstance(self.noise_std, Parameter):
            check_number("noise_std", self.noise_std, 1 / LARGEST, LARGEST)
            self.noise_std = fixed(self.noise_std)
        self._check_inducing()
        self._check_random_walk()
        self._check_process_noise()
        self._check_evidence()

    def _check_evidence(self) -> None:
        """Settle the way of learning: refits where neighbours are wanted, and otherwise the recursive filter."""
        stationary = self.kernel is None or is_stationary(self.kernel)
        if self.evidence is None:
            self.evidence = bool(self.neighbors) or (stationary and self.inducing is None and self.neighbors is None)
        if self.evidence and not stationary:
            raise ValueError(
                f"Refits and neighbors need a stationary kernel, got {self.kernel!r}. Leave out evidence and neighbors."
            )
        if self.neighbors and not self.evidence:
            raise ValueError("neighbors are remembered rows, and evidence=False remembers none. Leave one out.")

    def _check_inducing(self) -> None:
        if isinstance(self.inducing, str):
            check_choice("inducing, if not a count or an array,", self.inducing, ("auto",))
            self.inducing = None
        if np.ndim(self.inducing):
            points = numbers(self.inducing, "inducing").copy()
            if points.ndim > 2 or not points.size or len(points) > MOST_POINTS or np.isnan(points).any():
                raise ValueError(
                    f"inducing must be 1 to {MOST_POINTS} rows of inputs, without NaN, got shape {points.shape}."
                )
            self.inducing = points.reshape(len(points), -1)
        else:
            self.inducing = whole("inducing", self.inducing, 2, MOST_POINTS, optional=True)
        if self.placement is not None:
            check_choice("placement", self.placement, PLACEMENTS)
            if self.points_given:
                raise ValueError("placement has nothing to place when inducing is an array. Give a count instead.")

    def _check_random_walk(self) -> None:
        walk = {} if self.random_walk is None else self.random_walk
        walk = walk if isinstance(walk, Mapping) else dict.fromkeys(RANDOM_WALK, walk)
        for name, step in walk.items():
            check_choice("A key of random_walk", name, tuple(RANDOM_WALK))
            check_number("random_walk", step, 0, 1)
        self.random_walk = RANDOM_WALK | dict(walk)

    def _check_process_noise(self) -> None:
        if self.process_noise is None:
            return
        self.process_noise = rates = numbers(self.process_noise, "process_noise").copy()
        if not (rates >= 0).all():
            raise ValueError(f"process_noise is a variance per unit of time and cannot be negative, got {rates}.")
        if rates.ndim and (not self.points_given or rates.shape != (len(self.inducing),) or self.neighbors):
            raise ValueError(
                "process_noise per point needs inducing as an array with as many rows, and no neighbors. "
                f"Got {rates.size} rates; a single rate always works."
            )

    def check_inputs(self, count: int) -> None:
        """Refuse options that do not suit this many inputs. Time alone counts as one."""
        if self.points_given and self.inducing.shape[1] != count:
            raise ValueError(f"inducing has {self.inducing.shape[1]} columns, but there are {count} inputs.")
        if self.placement == "quantile" and count > 1:
            raise ValueError("Quantiles of several inputs would lie on a diagonal line. Use placement='kmeans'.")
        if self.placement == "grid" and 2**count > self.capacity:
            raise ValueError(f"A grid on {count} inputs needs at least {2**count} points. Use placement='kmeans'.")

    @property
    def points_given(self) -> bool:
        """Whether the inducing points are the user's own, which never move."""
        return isinstance(self.inducing, np.ndarray)

    @property
    def capacity(self) -> int:
        """The most inducing points."""
        if self.inducing is not None:
            return len(self.inducing) if self.points_given else int(self.inducing)
        return (
            (POINTS if self.evidence else RECURSIVE_POINTS)
            if self.n_members is None
            else min(self.n_members // 2 - 2, 256)
        )

    @property
    def members(self) -> int:
        """The ensemble's size: unless given, twice the state, and at least the customary 100."""
        return int(self.n_members or max(2 * (self.capacity + 2), 100))

    @property
    def neighbor_count(self) -> int:
        """Neighbours correct a prediction only by default where the points are automatic too."""
        return int(
            self.neighbors if self.neighbors is not None else NEIGHBORS * bool(self.inducing is None and self.evidence)
        )

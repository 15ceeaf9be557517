"""Bayesian optimisation: choose each experiment from the results so far. See docs/optimisation.md."""

from livegp.optimize.dimensions import Categorical, Integer, Ordered, Real
from livegp.optimize.driver import minimize
from livegp.optimize.optimizer import Optimizer
from livegp.optimize.space import SpaceExhausted
from livegp.optimize.trials import Best, Trial

__all__ = ["Best", "Categorical", "Integer", "Optimizer", "Ordered", "Real", "SpaceExhausted", "Trial", "minimize"]

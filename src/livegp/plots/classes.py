"""Plots of a fitted `GPClassifier`."""

from typing import Any

import numpy as np
from scipy.special import betaincinv

from livegp.batch.classification.model import GPClassifier
from livegp.batch.classification.reliability import reliability_curve
from livegp.batch.targets import check_length
from livegp.core.checks import whole
from livegp.plots.axes import labelled


def _require_one_output(model: GPClassifier) -> None:
    if getattr(model, "outputs_", None):
        raise ValueError(f"Plot one output at a time, such as model.outputs_[{next(iter(model.outputs_))!r}].")


def reliability(model: GPClassifier, X: Any = None, y: Any = None, ax: Any = None, bins: int = 10) -> Any:
    """Draw how often probabilities came true, with 95% intervals: on the rows given, or else by leave-one-out.

    The probabilities are those of the second class if there are two, and otherwise of each row's likeliest.
    """
    bins = whole("bins", bins, 1, 1000)
    _require_one_output(model)
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither for leave-one-out.")
    if X is None:
        proba, codes = model.loo(), model.codes_
    else:
        proba, known = model.predict_proba(X), {label: code for code, label in enumerate(model.classes_)}
        check_length(y, len(proba))
        if unknown := set(y) - set(known):
            raise ValueError(f"y holds {unknown.pop()!r}, which is not among the model's classes. Drop such rows.")
        codes = np.array([known[label] for label in y])
    claimed, observed, count = reliability_curve(proba, codes, bins)
    subject = model.classes_[1] if len(model.classes_) == 2 else "the likeliest class"
    title = "Reliability" + ", by leave-one-out" * (X is None)
    ax = labelled(ax, f"probability of {subject}", "share that came true", title)
    ends = betaincinv(observed * count + 0.5, (1 - observed) * count + 0.5, [[0.025], [0.975]])  # Jeffreys' interval
    ax.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    ax.vlines(claimed, *ends, alpha=0.4)
    ax.plot(claimed, observed, "o-", color="C0")
    return ax


def chains(model: GPClassifier, ax: Any = None) -> Any:
    """Draw each chain's log likelihood after ``method="mcmc"``. Chains that have mixed overlap, with no drift."""
    _require_one_output(model)
    found = getattr(model, "convergence_", None)
    if found is None:
        raise ValueError("This model holds no chains. Fit it with method='mcmc'.")
    title = f"Chains: R-hat {found.r_hat:.3f}, about {found.effective_draws:.0f} effective draws"
    ax = labelled(ax, "draw", "log likelihood", title)
    ax.plot(found.trace, linewidth=0.7)
    return ax

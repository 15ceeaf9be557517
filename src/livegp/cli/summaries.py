"""What ``livegp fit`` says of each kind of model, from its leave-one-out predictions."""

from typing import Any

import numpy as np

import livegp
from livegp.cli.rows import line_list

_DROPPED = "left out as gross errors; --set outliers=keep keeps them"
_FEW_VALUES, _ROWS_PER_VALUE = 10, 5  # whole numbers that repeat so much may be codes of classes
_LINKS = 6  # pairs of targets that fit on a line
_BLANKS = ("NA", "N/A", "#N/A", "NAN", "NULL", "?")


def summary(model: Any, left_out: Any, y: Any, lines: Any) -> dict[str, str]:
    """Return notes by heading. `y` is what the model was fitted to, and `lines` holds the rows' line numbers."""
    if isinstance(model, livegp.GPClassifier):
        if not model.outputs_:
            return _classes(model, left_out, lines)
        each = {name: _classes(one, one.loo(), lines) for name, one in model.outputs_.items()}
        return {
            heading: ("\n" + " " * 10).join(
                f"{name}: {notes[heading]}" for name, notes in each.items() if notes[heading]
            )
            for heading in next(iter(each.values()))
        }
    return (_outputs if isinstance(model, livegp.MultiOutputGP) else _regression)(model, left_out, y, lines)


def _scores(mean: Any, band: Any, y: Any, outliers: Any) -> str:
    error, inside = np.delete([y - mean, (band[0] <= y) & (y <= band[1])], outliers, axis=1)
    seen = ~np.isnan(error)
    return f"leave-one-out RMSE {np.mean(error[seen] ** 2) ** 0.5:.4g}, {inside[seen].mean():.1%} inside the 95% band"


def _regression(model: Any, found: Any, y: Any, lines: Any) -> dict[str, str]:
    distinct = np.unique(y)
    coded = len(distinct) <= min(_FEW_VALUES, len(y) / _ROWS_PER_VALUE) and not (distinct % 1).any()
    return {
        "Outliers": line_list(lines[model.outliers_], _DROPPED),
        "Suspects": line_list(lines[model.suspects_], "far from what the others predict, and given little weight"),
        "Scores": _scores(found.mean, found.interval(), y, np.append(model.outliers_, model.suspects_)),
        "Note": "The target has few values. If they stand for classes, add --task classification." * coded,
    }


def _outputs(model: Any, found: Any, y: dict[str, Any], lines: Any) -> dict[str, str]:
    names, band, (rows, outputs) = list(y), np.array(found.interval()), model.outliers_.T
    scores = [
        f"{name}: {_scores(found.mean[:, p], band[..., p], y[name], rows[outputs == p])}"
        for p, name in enumerate(names)
    ]
    correlation = model.correlation_
    pairs = sorted(zip(*np.triu_indices(len(names), 1), strict=True), key=lambda pair: -abs(correlation[pair]))
    return {
        "Outliers": line_list(lines[np.unique(rows)], f"with values {_DROPPED}"),
        "Scores": ("\n" + " " * 10).join(scores),
        "Links": ", ".join(f"{names[p]} and {names[r]} ({correlation[p, r]:+.2f})" for p, r in pairs[:_LINKS]),
    }


def _classes(model: Any, chances: Any, lines: Any) -> dict[str, str]:
    from livegp.batch.classification.reliability import log_loss

    counts, right = np.bincount(model.codes_), np.mean(chances.argmax(axis=1) == model.codes_)
    chains, blank = model.convergence_, [label for label in model.classes_ if str(label).upper() in _BLANKS]
    return {
        "Classes": ", ".join(f"{label} ({count:,})" for label, count in zip(model.classes_, counts, strict=True)),
        "Scores": f"leave-one-out log loss {log_loss(chances, model.codes_):.3g}, {right:.1%} right",
        "Suspects": line_list(lines[model.suspects_], "whose label is probably wrong"),
        "Chains": f"R-hat {chains.r_hat:.3f}, about {chains.effective_draws:.0f} effective draws" if chains else "",
        "Note": f"{blank[0]} was taken as a class. If it means no label, add --missing {blank[0]}" if blank else "",
    }

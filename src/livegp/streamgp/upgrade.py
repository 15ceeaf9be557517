"""Bring what an earlier release saved up to date."""

import numpy as np

from livegp.streamgp.build import pair
from livegp.streamgp.state import Filter
from livegp.streamgp.terms import Terms
from livegp.streaming.lowering import Program, embedded, lower


def upgraded(filter: Filter, terms: Terms) -> Filter:
    """Return the filter of these `terms` as it is held now. Release 0.1.0 kept its points in the inputs' units."""
    if isinstance(filter.program, Program):
        return filter
    program = lower(pair(terms, "function")[0], filter.center)
    basis, slot_inputs = (
        np.array([embedded(program.axes, points) for points in copies]) for copies in (filter.basis, filter.slot_inputs)
    )
    return filter._replace(program=program, basis=basis, slot_inputs=slot_inputs)

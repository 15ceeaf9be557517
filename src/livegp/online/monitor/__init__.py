"""Watch many sensors: learn from healthy rows how they move together, and say when they stop doing so."""

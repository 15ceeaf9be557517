"""The HTML report of a run: one page, with its data and script inside, that needs no network."""

"""Models that are fitted to a whole table, as scikit-learn estimators."""

"""`GPClassifier`."""

"""`GPRegressor`."""

"""Hundreds of correlated inputs: reduce them with PCA, then fit the Gaussian process.

The inputs are 400-point spectra of mixtures of five compounds. The target depends on their concentrations.
"""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from livegp import GPRegressor

rng = np.random.default_rng(0)
peaks = np.exp(-(((np.linspace(0, 1, 400) - np.linspace(0.2, 0.8, 5)[:, None]) / 0.08) ** 2))
concentrations = rng.random((400, 5))
X = concentrations @ peaks + 0.02 * rng.normal(size=(400, 400))
y = np.sin(4 * concentrations[:, 0]) + concentrations[:, 1] * concentrations[:, 2] + 0.02 * rng.normal(size=400)

# Inside a pipeline, PCA sees the training rows only. Put a StandardScaler first if the columns differ in units.
model = make_pipeline(PCA(0.98), GPRegressor()).fit(X[:150], y[:150])
mean, std = model.predict(X[150:], return_std=True)

print(f"components: {model[0].n_components_}")
print(f"RMSE: {np.sqrt(np.mean((mean - y[150:]) ** 2)):.3f} (the target's spread is {y.std():.3f})")
print(f"inside the 95% band: {np.mean(np.abs(mean - y[150:]) < 1.96 * std):.0%}")

"""The synthetic test of Kuzin, Yang, Isupova and Mihaylova (FUSION 2018), with every variant of GP-EnKF.

Run it with ``python examples/enkf_paper.py``.
"""

import numpy as np

from livegp import EnKFGP, kernels

VARIANTS = ("joint", "dual", "liu-west", "resample")
STARTS = (0.25, 0.5, 1.0, 3.0, 6.0)


def truth(x):
    return x / 2 + 25 * x * np.cos(x) / (1 + x**2)


def error_of(variant, seed, analysis="sqrt", start=None):
    """Learn 200 batches of five noisy readings. Return the RMSE on a grid, and the length scale."""
    rng = np.random.default_rng(seed)
    model = EnKFGP(
        variant,
        n_members=100,
        inducing=np.linspace(-10, 10, 51),
        kernel=kernels.RBF(start),
        analysis=analysis,
        evidence=False,
        random_state=seed,
    )
    for x in rng.uniform(-10, 10, (200, 5)):
        model.learn_batch(x, truth(x) + rng.normal(0, 0.01, 5))
    grid = np.linspace(-10, 10, 1000)
    error = np.sqrt(np.mean((model.predict_many(grid).mean - truth(grid)) ** 2))
    return error, np.ravel(model.hyperparameters["lengthscale"])[0]


def main():
    print(f"Length scales started at {STARTS}, with a seed each")
    for analysis in ("sqrt", "perturbed"):
        for variant in VARIANTS:
            errors, scales = np.transpose(
                [error_of(variant, seed, analysis, start) for seed, start in enumerate(STARTS)]
            )
            print(
                f"{variant:9} {analysis:10} RMSE {errors.mean():.4f}, worst {errors.max():.4f}; "
                f"length scale {scales.min():.2f}-{scales.max():.2f}"
            )


if __name__ == "__main__":
    main()

"""The synthetic test of Kuzin, Yang, Isupova and Mihaylova (FUSION 2018), with every variant of GP-EnKF.

Run it with ``python examples/enkf_paper.py``.
"""

import numpy as np

from livegp import EnKFGP, kernels

VARIANTS = ("joint", "dual", "liu-west", "resample")


def truth(x):
    return x / 2 + 25 * x * np.cos(x) / (1 + x**2)


def error_of(variant, seed, analysis="sqrt"):
    """Learn 200 batches of five noisy readings, and return the RMSE on a grid."""
    rng = np.random.default_rng(seed)
    model = EnKFGP(
        variant,
        n_members=100,
        inducing=np.linspace(-10, 10, 51),
        kernel=kernels.RBF(),
        analysis=analysis,
        random_state=seed,
    )
    for x in rng.uniform(-10, 10, (200, 5)):
        model.learn_batch(x, truth(x) + rng.normal(0, 0.01, 5))
    grid = np.linspace(-10, 10, 1000)
    return np.sqrt(np.mean((model.predict_many(grid).mean - truth(grid)) ** 2))


def main():
    print("Test RMSE over 10 seeds")
    for analysis in ("sqrt", "perturbed"):
        for variant in VARIANTS:
            errors = [error_of(variant, seed, analysis) for seed in range(10)]
            print(f"{variant:9} {analysis:10} mean {np.mean(errors):.4f}  worst {np.max(errors):.4f}")


if __name__ == "__main__":
    main()

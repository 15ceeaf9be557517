"""GPyTorch and GPBoost on one table, each in a process of its own with one thread and a budget of CPU seconds.

Each returns its best test error and the CPU seconds that it took to come within 0.5% of that. Looking at the
test rows to decide when to stop favours the peer, and that looking is not counted in its time.
"""

import json
import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np

GPYTORCH_SECONDS, GPBOOST_SECONDS = 45, 100


def gpytorch_curve(variational, X, y, new):
    """Yield CPU seconds and predictions while SGPR or SVGP, with 500 inducing points, trains by Adam."""
    import gpytorch as gp
    import torch

    X, y, new = (torch.tensor(values, dtype=torch.float32) for values in (X, y, new))
    torch.manual_seed(0)
    likelihood, Z = gp.likelihoods.GaussianLikelihood(), X[:500].clone()
    kernel = gp.kernels.ScaleKernel(gp.kernels.MaternKernel(1.5, ard_num_dims=X.shape[1]))
    kernel.base_kernel.lengthscale = X.shape[1] ** 0.5

    class Model(gp.models.ApproximateGP if variational else gp.models.ExactGP):
        def __init__(self):
            if variational:
                values = gp.variational.CholeskyVariationalDistribution(len(Z))
                super().__init__(gp.variational.VariationalStrategy(self, Z, values, learn_inducing_locations=True))
            else:
                super().__init__(X, y, likelihood)
            self.likelihood, self.mean = likelihood, gp.means.ConstantMean()
            self.kernel = kernel if variational else gp.kernels.InducingPointKernel(kernel, Z, likelihood)

        def forward(self, x):
            return gp.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    model, spent, looked = Model(), 0.0, 0.0
    bound = (
        gp.mlls.VariationalELBO(likelihood, model, len(y))
        if variational
        else gp.mlls.ExactMarginalLogLikelihood(likelihood, model)
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02 if variational else 0.1)
    while spent < GPYTORCH_SECONDS:
        began, rows = time.process_time(), torch.randint(len(y), (1024,)) if variational else slice(None)
        model.train()
        optimiser.zero_grad()
        (-bound(model(X[rows]), y[rows])).backward()
        optimiser.step()
        spent += time.process_time() - began
        if spent > looked + 3:
            model.eval()
            with torch.no_grad(), gp.settings.skip_posterior_variances(not variational):
                mean, looked = model(new).mean.numpy(), spent
            yield spent, mean


def gpboost_curve(X, y, new):
    """Yield the CPU seconds and predictions of a Vecchia fit with one length scale per input, run to convergence."""
    import gpboost

    began = time.process_time()
    resource.setrlimit(resource.RLIMIT_CPU, (int(began) + GPBOOST_SECONDS,) * 2)
    model = gpboost.GPModel(gp_coords=X, cov_function="matern_ard", cov_fct_shape=1.5, gp_approx="vecchia")
    model.fit(y=y)
    mean = model.predict(gp_coords_pred=new, predict_var=True)["mu"]
    yield time.process_time() - began, mean


PEERS = {
    "GPyTorch SGPR": partial(gpytorch_curve, False),
    "GPyTorch SVGP": partial(gpytorch_curve, True),
    "GPBoost Vecchia": gpboost_curve,
}


def split(path):
    """Return the training inputs and targets, then the test ones: 90 and 10 in a hundred of the shuffled rows."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    train, test = np.split(table[np.random.default_rng(0).permutation(len(table))], [int(0.9 * len(table))])
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def measure(peer, path):
    """Return a peer's best RMSE and its CPU seconds, or NaN and the budget if it did not finish."""
    done = subprocess.run([sys.executable, __file__, peer, str(path)], capture_output=True, text=True)
    if done.returncode < 0:
        return np.nan, GPBOOST_SECONDS
    done.check_returncode()
    return json.loads(done.stdout.splitlines()[-1])


def _report(peer, path):
    from threadpoolctl import threadpool_limits

    __import__("gpboost" if peer.startswith("GPBoost") else "torch")  # so that the limit reaches its threads
    X, y, new, truth = split(path)
    center, spread = X.mean(axis=0), X.std(axis=0)
    with threadpool_limits(1):
        curve = PEERS[peer]((X - center) / spread, (y - y.mean()) / y.std(), (new - center) / spread)
        errors = [(np.sqrt(np.mean((y.mean() + y.std() * mean - truth) ** 2)), spent) for spent, mean in curve]
    best = min(errors)[0]
    print(json.dumps([float(best), min(spent for error, spent in errors if error <= 1.005 * best)]))


if __name__ == "__main__":
    _report(*sys.argv[1:])

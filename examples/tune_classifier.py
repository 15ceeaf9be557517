"""Tune a support vector classifier of handwritten digits over a mixed space, in 30 cross-validations."""

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from livegp import minimize
from livegp.optimize import Integer, Ordered, Real

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), train_size=600, random_state=0)
SCALERS = {"standard": StandardScaler, "range": MinMaxScaler}

space = {
    "C": Real(1e-2, 1e3, log=True),
    "gamma": Real(1e-4, 1, log=True),
    "components": Integer(4, 48),
    "tolerance": Ordered([1e-3, 1e-2, 1e-1]),
    "kernel": ["rbf", "poly", "sigmoid"],
    "scaler": list(SCALERS),
}


def classifier(params):
    machine = SVC(C=params["C"], gamma=params["gamma"], kernel=params["kernel"], tol=params["tolerance"])
    return make_pipeline(SCALERS[params["scaler"]](), PCA(params["components"], random_state=0), machine)


def error(params):
    return 1 - cross_val_score(classifier(params), X, y, cv=3).mean()


search = minimize(error, space, budget=30)
best = search.best
print(best.params)
print(f"Cross-validated error {best.value:.2%}; the model believes {best.mean:.2%} ± {best.std:.2%}")
print(f"About {search.headroom():.2%} may still be gained")
print(f"Error on unseen digits {1 - classifier(best.params).fit(X, y).score(X_test, y_test):.2%}")

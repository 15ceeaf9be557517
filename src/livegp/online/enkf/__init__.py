"""GP-EnKF: a Gaussian process learned by an ensemble Kalman filter (Kuzin, Yang, Isupova and Mihaylova, 2018).

Symbols: ``Z`` are the ``M`` inducing points and ``N`` is the number of members. A member's values at `Z` are
``u = L v``, and its weights ``w = L⁻ᵀ v``, where ``L Lᵀ = K(Z, Z)`` under the reference hyperparameters.
``V`` holds every member's whitened state `v` as a column, with two more rows: a drifting level and a constant.
``η`` holds their log hyperparameters as offsets from the reference: length scales, then variance, then noise.
"""

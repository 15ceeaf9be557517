"""StreamGP: a Kalman filter over a Gaussian process, with hyperparameters and bands learned from the stream."""

"""The Kalman filter over a Gaussian process of inputs and time."""

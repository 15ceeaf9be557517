"""What every part uses: checks of input, hyperparameters, scales, dates, predictions and health."""

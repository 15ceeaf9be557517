"""What the streaming models share: their interface, clock, input checks and diagnostics."""

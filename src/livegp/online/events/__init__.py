"""What to tell the operator."""

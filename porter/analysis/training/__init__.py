"""Training steps, and the mode that a model starts in."""

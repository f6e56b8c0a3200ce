"""Reading and writing FP4 checkpoints."""

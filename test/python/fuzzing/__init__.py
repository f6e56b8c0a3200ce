"""The parts of differential.py and mutate.py."""

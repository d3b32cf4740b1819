"""Labelled files, for simulating, evaluating and training."""

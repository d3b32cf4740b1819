"""Numerical tools that know nothing of events or frames."""

"""Comparisons with other tools. Run each as `python -m benchmarks.NAME`; see docs/benchmarks.md."""

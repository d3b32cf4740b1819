"""Correlation filters, the cascade over them, and the search over place and scale."""

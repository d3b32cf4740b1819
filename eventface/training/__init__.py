"""Fitting a model. Detection never imports this."""

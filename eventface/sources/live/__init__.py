"""Cameras, network streams and paced recordings."""

"""Detections joined over time into tracks."""

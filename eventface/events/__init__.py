"""From raw events to the surface and features that the detector reads."""

"""A model of a DAVIS sensor, fed with video or photos."""

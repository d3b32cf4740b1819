"""Running against the wall clock: cameras, network streams and paced replay."""

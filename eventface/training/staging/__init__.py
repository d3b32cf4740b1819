"""Short random scenes, put together from labelled photos and videos."""

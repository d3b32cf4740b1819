"""Find and track faces in event-camera streams."""

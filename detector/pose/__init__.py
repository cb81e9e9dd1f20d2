"""Where a detected object is in the camera frame."""

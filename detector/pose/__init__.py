"""Where a detected object is in the camera frame: its position and, from its mesh, its pose."""

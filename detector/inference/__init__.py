"""From one frame to detections."""

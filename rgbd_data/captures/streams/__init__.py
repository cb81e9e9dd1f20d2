"""Frames that arrive one after another: from ROS and RealSense recordings, and from a live camera."""

"""Depth that no camera measured: monocular estimates, and the noise of a simulated sensor."""

from rgbd_data.depth.estimator import DepthEstimator

__all__ = ["DepthEstimator"]

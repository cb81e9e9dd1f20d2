"""Renderers. The CPU and CUDA loops share their per-triangle and per-pixel functions."""

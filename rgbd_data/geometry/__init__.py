"""Rigid transforms, meshes, stable poses and the z-buffer."""

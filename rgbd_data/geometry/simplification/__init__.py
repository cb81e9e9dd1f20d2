"""Levels of detail for a mesh, each with a proven bound on its error."""

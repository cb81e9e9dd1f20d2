"""The dataset format: reading it, its records, and the resumable writer."""

from rgbd_data.dataset.reader import Dataset

__all__ = ["Dataset"]

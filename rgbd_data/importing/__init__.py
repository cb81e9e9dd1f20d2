"""`import`: other tools' data as a dataset."""

from rgbd_data.importing.importer import import_dataset

__all__ = ["import_dataset"]

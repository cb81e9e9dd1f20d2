"""CAD files in, parts out: at true size, simplified, with their stable poses."""

from rgbd_data.synth.cad.load import load_parts
from rgbd_data.synth.cad.part import Part
from rgbd_data.synth.cad.table import parts_table

__all__ = ["Part", "load_parts", "parts_table"]

"""From CAD files to an RGB-D detector, and from labelled photos to an RGB-D dataset.

Nothing is imported here, so that the command line starts at once. See `rgbd_data.dataset`,
`rgbd_data.synth`, `rgbd_data.outdoor` and `rgbd_data.detector`.
"""

__version__ = "0.2.0"

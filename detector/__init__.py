"""The RGB-D detector.

Nothing is imported here, so that the command line starts at once. See `train.train_detector`,
`evaluate.evaluate`, `detect.Detector` and `export.export_onnx`.
"""

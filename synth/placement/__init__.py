"""Where parts end up on their background. There is one module for each `--placement`."""

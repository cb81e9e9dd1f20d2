"""Running the generator: to disk with worker processes, as a stream, or to train the compositor."""

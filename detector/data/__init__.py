"""From datasets to augmented training batches."""

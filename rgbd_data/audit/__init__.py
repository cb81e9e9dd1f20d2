"""Finding what would ruin training on a dataset. `check.check_dataset` calls the checks in order."""

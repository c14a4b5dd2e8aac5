"""One file for each loss. Each is a `Stage` that `training.loop.fit` runs."""

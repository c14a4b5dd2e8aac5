"""Running any model on photos, in batches."""

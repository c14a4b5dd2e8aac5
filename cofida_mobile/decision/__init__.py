"""From logits to a decision: probability calibration, and the threshold with its evidence."""

"""Concept scores for photos that have none, so that a teacher can learn from them."""

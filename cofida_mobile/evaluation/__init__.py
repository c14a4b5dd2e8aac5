"""Metrics for anything that maps pixels to probabilities."""

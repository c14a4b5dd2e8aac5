"""Pixels: the one decoder, photo statistics, degradations, augmentation and generated lesions."""

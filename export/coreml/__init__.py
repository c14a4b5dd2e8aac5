"""Core ML: an ML Program for the Neural Engine."""

TO_RUN = TO_WRITE = ("coremltools",)
PREFERS_SYMMETRIC = True

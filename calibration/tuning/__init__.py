"""The ways to adapt a student to a new camera."""

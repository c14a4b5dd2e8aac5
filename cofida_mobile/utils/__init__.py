"""Plumbing: files, threads, progress and validated records."""

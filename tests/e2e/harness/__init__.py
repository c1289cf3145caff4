"""Starts the real binary, talks to it, and watches its processes."""

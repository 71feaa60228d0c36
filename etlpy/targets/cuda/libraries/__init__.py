"""NVIDIA's libraries. Each is loaded when it is first considered, and any may be missing."""

"""The data behind an expression: buffers, where they are valid, and when they were written."""

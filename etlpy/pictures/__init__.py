"""Expressions and plans as SVG, which is how Jupyter shows them. Imported on first use."""

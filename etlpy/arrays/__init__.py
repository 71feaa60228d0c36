"""What users hold: expressions and tensors, and the functions that make and assign them."""

"""Cases that nobody chose: every operation, alone and in random expressions, from a seed."""

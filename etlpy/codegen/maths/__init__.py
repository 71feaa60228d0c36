"""Mathematical functions as arithmetic on values, written once for every float and every target.

The stated errors are the worst measured in float32 and float64, with or without an FMA,
in units in the last place.
"""

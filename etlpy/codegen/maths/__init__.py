"""Mathematical functions as arithmetic on values, written once for every float and every target.

The stated errors are the worst measured on a machine with an FMA, in units in the last place.
"""

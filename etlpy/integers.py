"""Rounding of sizes."""


def ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def ceil_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def even_share(total: int, most: int) -> int:
    """The size, up to `most`, of the fewest equal parts that cover `total`."""
    return ceil_divide(total, ceil_divide(total, most))

"""Sets of bytes, as lists of ranges that are in order and do not touch."""

Span = tuple[int, int]


def within(spans: list[Span], low: int, high: int) -> list[Span]:
    """The bytes that lie from `low` to `high`."""
    clipped = ((max(start, low), min(stop, high)) for start, stop in spans)
    return [(start, stop) for start, stop in clipped if start < stop]


def without(spans: list[Span], low: int, high: int) -> list[Span]:
    """The bytes that do not."""
    if not spans or low == high:
        return spans
    return within(spans, spans[0][0], low) + within(spans, high, spans[-1][1])


def joined(spans: list[Span], low: int, high: int) -> list[Span]:
    """The bytes, and those from `low` to `high`."""
    if low == high:
        return spans
    apart = []
    for start, stop in spans:
        if stop < low or start > high:
            apart.append((start, stop))
        else:
            low, high = min(low, start), max(high, stop)
    return sorted([*apart, (low, high)])

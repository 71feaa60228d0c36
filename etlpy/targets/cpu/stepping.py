"""The strides that the CPU handles with shuffles instead of gathers."""

from etlpy.codegen.access import Access, Pattern
from etlpy.graph.layout import Layout

MOST_STEP = 4


def access_along(layout: Layout, axis: int) -> Access:
    access = Access.along(layout, axis)
    step, misfit = divmod(layout.strides[axis], layout.dtype.itemsize)
    is_short = access.pattern is Pattern.STRIDED and not misfit and abs(step) <= MOST_STEP
    return access._replace(step=step) if is_short else access

"""What a storage asks before each write, if its elements must obey a rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from etlpy.memory.leaves import View

# Completes the writes that a guard has admitted, once they are made.
Sequel = Callable[[], None]


class Write(NamedTuple):
    """`destination[key] = value`, with a key that NumPy can take."""

    destination: View
    key: Any
    value: View


class Guard(Protocol):
    def admit(self, writes: Sequence[Write]) -> Sequel | None:
        """Raise unless these simultaneous writes to its storage may be made. It makes none."""

    def covers(self, view: View) -> bool:
        """Whether a copy of the view can keep this guard."""

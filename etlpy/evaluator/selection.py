"""The one selector: ETL's default and forced logic, for every family."""

from __future__ import annotations

from typing import NamedTuple

from etlpy.driver import gpu_obstacle
from etlpy.evaluator.families import FAMILIES, NUMPY_UFUNC, Candidate, member
from etlpy.evaluator.hints import Forcing, Hints
from etlpy.evaluator.impl import Impl
from etlpy.graph.layout import CPU, CUDA
from etlpy.graph.node import Node
from etlpy.graph.operation import THROUGH_NUMPY


class Settings(NamedTuple):
    """What the enclosing blocks ask for."""

    forced: tuple[tuple[str, Impl], ...] = ()
    serial: bool = False
    parallel: bool = False
    cpu: bool = False
    gpu: bool = False
    recording: bool = False


class Choice(NamedTuple):
    candidate: Candidate
    reason: str


class Refusal(NamedTuple):
    """A forced implementation that could not be used."""

    message: str
    memo: int | None


class Selector:
    def __init__(self, settings: Settings, hints: Hints, homes: set[str]) -> None:
        """`homes` are the devices of the assignment's tensors, its destinations included."""
        self.refusals: list[Refusal] = []
        self._settings = settings
        self._composites = hints.composites
        self._by_family = {family: Forcing(impl, None) for family, impl in settings.forced}
        self._by_node: dict[tuple[Node, str], Forcing] = {}
        for forcing, nodes in hints.selections:
            families = [family for family in FAMILIES if member(family, forcing.impl)]
            for key in ((node, family) for node in nodes for family in families):
                self._by_node.setdefault(key, forcing)
            if not any(node.operation.family in families for node in nodes):
                message = f"{forcing.impl.name} implements no operation of this expression."
                self.refusals.append(Refusal(message, forcing.memo))
        self.device = self._choose_device(homes)

    def choose(self, node: Node, family: str) -> Choice:
        if family == THROUGH_NUMPY:
            return Choice(NUMPY_UFUNC, f"{node.operation.name} has no kernel for complex numbers")
        # A composite's family speaks for all of its nodes, whose own families supply the kernels.
        named = self._composites.get(node, family)
        forcing = self._by_node.get((node, family)) or self._by_family.get(named)
        if forcing is None:
            return self._default(node, family)
        candidate, name = member(family, forcing.impl), forcing.impl.name
        if candidate is None:
            obstacle = f"its members are {', '.join(each.impl.name for each in FAMILIES[family])}"
        elif not (obstacle := self._device_obstacle(candidate) or candidate.obstacle(node) or ""):
            return Choice(candidate, f"{named} is forced to {name}")
        default, reason = self._default(node, family)
        message = f"{named} cannot be forced to {name}: {obstacle.rstrip('.')}."
        refusal = Refusal(f"{message} {default.impl.name} runs instead.", forcing.memo)
        if refusal not in self.refusals:
            self.refusals.append(refusal)
        return Choice(default, f"{reason}; forcing {name} is impossible")

    def _default(self, node: Node, family: str) -> Choice:
        passed_over: list[str] = []
        for candidate in FAMILIES[family]:
            if candidate.impl.device == self.device:
                objection = candidate.stands_aside(node) or candidate.obstacle(node)
                if objection is None:
                    where = "GPU" if self.device == CUDA else "CPU"
                    reason = "; ".join([f"the default for {family} on the {where}", *passed_over])
                    return Choice(candidate, reason)
                passed_over.append(f"not {candidate.impl.name}, as {objection}")
        # Only a family with no kernel for the GPU gets here.
        on_host = next(each for each in FAMILIES[family] if each.impl.device == CPU)
        return Choice(on_host, "; ".join([f"{family} runs on the host", *passed_over]))

    def _device_obstacle(self, candidate: Candidate) -> str | None:
        if candidate.impl.device == CPU:
            return None
        return "the assignment is inside cpu()" if self._settings.cpu else gpu_obstacle()

    def _choose_device(self, homes: set[str]) -> str:
        if self._settings.cpu:
            return CPU
        if self._settings.gpu or CUDA in homes:
            return CUDA
        forced = [(family, forcing) for (_, family), forcing in self._by_node.items()]
        wants_gpu = any(
            forcing.impl.device == CUDA and member(family, forcing.impl)
            for family, forcing in [*forced, *self._by_family.items()]
        )
        return CUDA if wants_gpu and gpu_obstacle() is None else CPU

"""The one selector: ETL's default and forced logic, for every family."""

from __future__ import annotations

from typing import NamedTuple

from etlpy.driver import gpu_obstacle
from etlpy.evaluator.families import FAMILIES, Candidate, member
from etlpy.evaluator.hints import Forcing, Hints
from etlpy.evaluator.impl import Impl
from etlpy.graph.layout import CPU, CUDA
from etlpy.graph.node import Node, postorder
from etlpy.graph.structural import GROUP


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
        self._composites, self._definitions = hints.composites, hints.definitions
        self._by_family = {family: Forcing(impl, None) for family, impl in settings.forced}
        self._by_node: dict[tuple[Node, str], Forcing] = {}
        for forcing, nodes in hints.selections:
            families = [family for family in FAMILIES if member(family, forcing.impl)]
            for key in ((node, family) for node in nodes for family in families):
                self._by_node.setdefault(key, forcing)
            if not any(self._named(node, node.operation.family) in families for node in nodes):
                message = f"{forcing.impl.name} implements no operation of this expression."
                self.refusals.append(Refusal(message, forcing.memo))
        self.device = self._choose_device(homes)

    def choose_all(self, root: Node) -> tuple[Node, dict[Node, Choice]]:
        """The graph with each composite that a library takes put back, and each node's choice."""
        wholes = {body: choice for body in self._definitions if (choice := self._for_whole(body))}

        def source(node: Node) -> Node:
            return self._definitions[node] if node in wholes else node

        rebuilt: dict[Node, Node] = {}
        choices: dict[Node, Choice] = {}
        for node in postorder([root], lambda node: source(node).operands):
            operands = [rebuilt[operand] for operand in source(node).operands]
            rebuilt[node] = source(node).with_operands(operands, node.slot) if wholes else node
            if operands and node.operation is not GROUP:
                choice = wholes.get(node) or self.choose(node, node.operation.family)
                choices[rebuilt[node]] = choice
        return rebuilt[root], choices

    def choose(self, node: Node, family: str) -> Choice:
        named = self._named(node, family)
        if (forcing := self._forcing(node, named)) is None:
            return self._default(node, family)
        name, obstacle = forcing.impl.name, self._obstacle(node, named, forcing.impl)
        if obstacle is None:
            candidate = member(family, forcing.impl)
            if candidate and not candidate.takes_composites:
                return Choice(candidate, f"{named} is forced to {name}")
            # A library has the composite, but something else also reads this part of it.
            return self._default(node, family)
        default, reason = self._default(node, family)
        message = f"{named} cannot be forced to {name}: {obstacle.rstrip('.')}."
        refusal = Refusal(f"{message} {default.impl.name} runs instead.", forcing.memo)
        if refusal not in self.refusals:
            self.refusals.append(refusal)
        return Choice(default, f"{reason}; forcing {name} is impossible")

    def _for_whole(self, body: Node) -> Choice | None:
        """The choice for the composite that `body` defines, if it is forced to a library."""
        for family in FAMILIES:
            forcing = self._forcing(body, family)
            candidate = member(family, forcing.impl) if forcing else None
            if candidate is None or not candidate.takes_composites:
                continue
            if not (
                self._device_obstacle(candidate) or candidate.obstacle(self._definitions[body])
            ):
                return Choice(candidate, f"{family} is forced to {candidate.impl.name}")
        return None

    def _named(self, node: Node, family: str) -> str:
        """A composite's family speaks for all of its nodes, whose own families supply kernels."""
        own = self._composites[node].operation.family if node in self._composites else family
        return family if own == "elementwise" else own

    def _forcing(self, node: Node, family: str) -> Forcing | None:
        return self._by_node.get((node, family)) or self._by_family.get(family)

    def _obstacle(self, node: Node, family: str, impl: Impl) -> str | None:
        if (candidate := member(family, impl)) is None:
            return f"its members are {', '.join(each.impl.name for each in FAMILIES[family])}"
        subject = self._composites.get(node, node) if candidate.takes_composites else node
        return self._device_obstacle(candidate) or candidate.obstacle(subject)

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

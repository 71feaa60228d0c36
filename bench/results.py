"""What was measured, and the ratios that follow from it."""

from dataclasses import dataclass, field
from statistics import median

from bench.case import BEYOND_CACHE_BYTES, Case


@dataclass
class Outcome:
    """One peer on one case. With neither samples nor a failure, it cannot express the case."""

    samples: list[float] = field(default_factory=list)  # seconds a call, one for each round
    failure: str | None = None
    temporary_bytes: int | None = None


@dataclass
class Result:
    case: Case
    outcomes: dict[str, Outcome]
    floor: float | None = None  # seconds at the machine's limit
    beyond_cache: bool = False

    @property
    def seconds(self) -> dict[str, float]:
        timed = {name: each for name, each in self.outcomes.items() if not each.failure}
        return {name: median(each.samples) for name, each in timed.items() if each.samples}

    @property
    def rival(self) -> str | None:
        """The fastest peer."""
        peers = {name: seconds for name, seconds in self.seconds.items() if name != "etlpy"}
        return min(peers, key=peers.__getitem__, default=None)

    def speedup(self, peer: str | None = None) -> float | None:
        """How many times faster etlpy is than `peer`, by default the fastest."""
        seconds, peer = self.seconds, peer or self.rival
        return seconds[peer] / seconds["etlpy"] if peer in seconds and "etlpy" in seconds else None

    @property
    def share(self) -> float | None:
        """Of the machine's limit. A case that fits in the cache can exceed it."""
        seconds = self.seconds.get("etlpy")
        return self.floor / seconds if self.floor and seconds else None


@dataclass
class FirstCall:
    """The first assignment of an expression in a process."""

    name: str
    seconds: float
    compiles: int
    loads: int


@dataclass
class Run:
    device: str
    machine: dict[str, str]
    cache_bytes: int = BEYOND_CACHE_BYTES
    results: list[Result] = field(default_factory=list)
    bandwidth: float | None = None  # of the fastest copy, in bytes read and written a second
    peak_flops: dict[str, float] = field(default_factory=dict)  # of the fastest product, by dtype
    cold: list[FirstCall] = field(default_factory=list)  # with an empty kernel cache
    warm: list[FirstCall] = field(default_factory=list)  # in a second process
    compile_failure: str | None = None
    seed: int | None = None  # of the generated cases

    def add(self, result: Result) -> None:
        """Keep `result`, and either learn a limit from it or hold it to the limits learnt."""
        case = result.case
        self.results.append(result)
        if case.group == "limit":
            self.learn_limit(result)
        elif self.bandwidth:
            arithmetic = case.flops / self.peak_flops.get(case.dtype, float("inf"))
            result.floor = max(case.traffic / self.bandwidth, arithmetic)
            result.beyond_cache = case.traffic > self.cache_bytes

    def learn_limit(self, result: Result) -> None:
        if result.rival:
            case, seconds = result.case, result.seconds[result.rival]
            if case.flops:
                self.peak_flops[case.dtype] = case.flops / seconds
            else:
                self.bandwidth = case.traffic / seconds

    @property
    def failures(self) -> list[tuple[str, str, str]]:
        """Who failed, on what, and why."""
        return [
            (name, result.case.name, outcome.failure)
            for result in self.results
            for name, outcome in result.outcomes.items()
            # A peer that fails on a generated case only lacks its operations or NumPy's rules.
            if outcome.failure and (name in ("etlpy", "oracle") or not result.case.is_generated)
        ] + ([("etlpy", "compiling", self.compile_failure)] if self.compile_failure else [])

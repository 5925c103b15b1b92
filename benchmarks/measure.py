"""Runs one row: draws its inputs, checks the results, times the calls and judges the targets."""

from dataclasses import dataclass, field
from typing import Literal

import torch

from .agreement import agree
from .peers import missing_packages
from .rows import Peer, Row
from .timing import Contender, seconds_per_call

Verdict = Literal["met", "missed", "not needed", "no target", "results differ"]


@dataclass(frozen=True)
class Comparison:
    peer: str
    peer_ms: float
    ratio: float  # The peer's time over ours.
    target: float | None
    verdict: Verdict
    is_yardstick: bool = False


@dataclass
class Result:
    name: str
    device: str
    ours_ms: float | None = None
    comparisons: list[Comparison] = field(default_factory=list)
    missing_packages: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def failed(self) -> bool:
        return self.error is not None or any(
            comparison.verdict == "results differ" for comparison in self.comparisons
        )


def measure(row: Row, threads: int, budget: float) -> Result:
    result = Result(row.name, row.device)
    result.missing_packages = [name for peer in row.peers for name in missing_packages(peer)]
    peers = [peer for peer in row.peers if not missing_packages(peer)]
    if peers:
        try:
            result.ours_ms, result.comparisons = _race(row, peers, threads, budget)
        except Exception as error:
            result.error = f"{type(error).__name__}: {error}"
    return result


def _race(
    row: Row, peers: list[Peer], threads: int, budget: float
) -> tuple[float, list[Comparison]]:
    with torch.device(row.device):
        inputs = row.make_inputs()
    ours = Contender(row.bind(inputs), row.threads or threads, row.setting)
    others = [Contender(peer.bind(inputs), peer.threads or threads) for peer in peers]
    agreements = _warm_up_and_check(row, peers, ours, others)
    our_seconds, *peer_seconds = seconds_per_call([ours, *others], row.device, budget)

    ratios = [seconds / our_seconds for seconds in peer_seconds]
    excused = row.any_target_suffices and any(
        peer.target is not None and ratio >= peer.target
        for peer, ratio in zip(peers, ratios, strict=True)
    )
    return our_seconds * 1e3, [
        Comparison(
            peer.name,
            seconds * 1e3,
            ratio,
            peer.target,
            _judge(ratio, peer.target, excused) if agrees else "results differ",
            peer.is_yardstick,
        )
        for peer, seconds, ratio, agrees in zip(
            peers, peer_seconds, ratios, agreements, strict=True
        )
    ]


def _warm_up_and_check(
    row: Row, peers: list[Peer], ours: Contender, others: list[Contender]
) -> list[bool]:
    with ours.turn():
        our_output = ours.call()
    agreements = []
    for peer, contender in zip(peers, others, strict=True):
        with contender.turn():
            peer_output = contender.call()
        agreements.append(not peer.same_result or agree(our_output, peer_output, row.exact))
    return agreements


def _judge(ratio: float, target: float | None, excused: bool) -> Verdict:
    if target is None:
        return "no target"
    if ratio >= target:
        return "met"
    return "not needed" if excused else "missed"

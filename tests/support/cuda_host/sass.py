"""Reads the kernels' machine code, and bounds the instructions that a thread runs."""

import dataclasses
import re
import subprocess
import tempfile
from pathlib import Path

_OVER_MEMORY = re.compile(r"(LDG|LDS|LD|STG|STS|ST|SHFL|VOTE|BAR)\b")


@dataclasses.dataclass(frozen=True)
class Instruction:
    is_predicated: bool
    text: str
    # Where it may jump or call, as positions in its kernel.
    targets: tuple = ()

    def starts(self, *opcodes):
        return re.match(r"\w+", self.text)[0] in opcodes

    def successors(self, position):
        is_conditional = self.is_predicated or re.search(r"\bU?P\d|\.DIV|\.CONV", self.text)
        stops = self.starts("BRA", "BRX", "EXIT", "RET") and not is_conditional
        jumps = self.targets if self.starts("BRA", "BRX") else ()
        return jumps if stops else (*jumps, position + 1)


def parse(listing):
    """The instructions of one section of nvdisasm's output."""
    labels, found = {}, []
    for line in listing.splitlines():
        if label := re.fullmatch(r"(\S+):", line):
            labels[label[1]] = len(found)
        elif match := re.match(r"\s*/\*\w+\*/\s+(@\S+ )?(.*);", line):
            found.append((match[1] is not None, match[2].strip()))
    return [
        Instruction(
            is_predicated,
            text,
            tuple(labels[name] for name in re.findall(r"[.$][\w$.]+", text) if name in labels),
        )
        for is_predicated, text in found
    ]


def _loops(code, start):
    """The positions in each loop, by its head, and the reachable ones with successors first."""
    predecessors, order, back_edges, on_path = {start: []}, [], [], {start}
    stack = [(start, iter(code[start].successors(start)))]
    while stack:
        position, successors = stack[-1]
        if (successor := next(successors, None)) is None:
            order.append(stack.pop()[0])
            on_path.remove(position)
            continue
        if successor in on_path:
            back_edges.append((position, successor))
        if successor not in predecessors:
            on_path.add(successor)
            stack.append((successor, iter(code[successor].successors(successor))))
        predecessors.setdefault(successor, []).append(position)
    loops = {}
    for tail, head in back_edges:
        body, pending = loops.setdefault(head, {head}), [tail]
        while pending:
            if (position := pending.pop()) not in body:
                body.add(position)
                pending += predecessors[position]
    return loops, order


def longest_path(code, rounds, start=0):
    """Takes the longer side of every branch, and goes `rounds` times round each loop over memory.

    Other loops count once. They split an index among dims that do not merge, or are the rare path
    of a division. Returns None if there is a loop over memory and `rounds` is 0.
    """
    loops, order = _loops(code, start)
    repeated = {
        head: body
        for head, body in loops.items()
        if any(_OVER_MEMORY.match(code[position].text) for position in body)
    }
    if repeated and not rounds:
        return None

    def cost(position):
        callees = code[position].targets if code[position].starts("CALL") else ()
        return 1 + sum(longest_path(code, rounds, callee) for callee in callees)

    costs = {position: cost(position) for position in order}

    def longest_from(first, among):
        lengths = {}
        for position in order:
            if position in among:
                onward = (lengths.get(each, 0) for each in code[position].successors(position))
                lengths[position] = costs[position] + max(onward, default=0)
        return lengths[first]

    # A loop's head stands for all its rounds but the one in which a path leaves it.
    for head, body in sorted(loops.items(), key=lambda loop: len(loop[1])):
        leaves_at_the_end = all(
            head in code[position].successors(position)
            for position in body
            if not body.issuperset(code[position].successors(position))
        )
        count = rounds if head in repeated else 1
        costs[head] += longest_from(head, body) * (count - leaves_at_the_end)
    return longest_from(start, costs)


def widest_load(code):
    """The most bytes that an instruction reads from global memory, or 0 if none does.

    Functions that the kernel calls are left out. Like the path, this cannot tell which side of a
    branch a launch takes, so it shows a plan only if that plan has a kernel of its own.
    """
    _, reachable = _loops(code, 0)
    loads = (code[position].text for position in reachable if code[position].starts("LDG"))
    widths = (re.search(r"\.[US]?(8|16|64|128)\b", load.split()[0]) for load in loads)
    return max((int(bits[1]) // 8 if bits else 4 for bits in widths), default=0)


@dataclasses.dataclass(frozen=True)
class Kernel:
    registers: int
    shared_bytes: int
    stack_bytes: int
    listing: str


def _run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


class Kernels:
    """The sm_90 kernels of the objects under a folder, by the name of their functor."""

    def __init__(self, objects, tools):
        self.tools, self.found = Path(tools), {}
        for path in Path(objects).rglob("*.o"):
            usage = _run(self.tools / "cuobjdump", "--dump-resource-usage", "-arch=sm_90", path)
            rows = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)", usage)
            names = _run("c++filt", input="\n".join(row[0] for row in rows)).splitlines()
            for name, row in zip(names, rows, strict=True):
                if functor := re.search(r"detail::run_(?:threads|blocks)<(.*?) ?>\((?!anon)", name):
                    self.found[functor[1]] = (path, *row)

    def __getitem__(self, functor):
        path, symbol, registers, stack, shared = self.found[functor]
        with tempfile.TemporaryDirectory() as folder:
            _run(self.tools / "cuobjdump", "--extract-elf=sm_90", path.resolve(), cwd=folder)
            (cubin,) = Path(folder).iterdir()
            symbols = _run("readelf", "--wide", "--symbols", cubin)
            number = re.search(rf"^\s*(\d+):.* {re.escape(symbol)}$", symbols, re.MULTILINE)[1]
            listing = _run(self.tools / "nvdisasm", "--print-code", f"-fun={number}", cubin)
        return Kernel(int(registers), int(shared), int(stack), listing)

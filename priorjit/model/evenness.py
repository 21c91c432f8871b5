"""Checks that whole plates have the free columns that their elements would have, taken one by one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from priorjit.model.columns import Column
from priorjit.model.graph import ELEMENTWISE, Node, Uneven, ancestors, is_masked
from priorjit.model.ownership import Owner


def _keeps_elements_apart(operand: Node, node: Node) -> bool:
    """Whether each element of the node takes the operand's draws as it would in an unrolled plate."""
    if node.operation == "sum":
        return operand.size != 1
    if operand.size is None:
        return node.size is None or node.draw is not None
    is_elementwise = node.operation in ELEMENTWISE or node.draw is not None
    return operand.size == node.size and is_elementwise and not is_masked(node.operation, node.operands)


class _UnnamedDraws:
    """How the draws that are no name's own value reach the columns."""

    def __init__(self, hosts: Mapping[Node, Column], owners: Iterable[Owner]) -> None:
        self.hosts, self.named = hosts, {column.node for column in hosts.values()}
        self.direct: dict[Node, set[Node]] = {}  # up to two, which reach the node other than as an argument
        self.summing: set[Column] = set()
        self.uneven: list[Node] = []
        shared: list[tuple[Node, Node]] = []
        inverted = {(step.operand, step.node) for one in owners for step in one.path}
        for node in sorted(hosts, key=lambda node: node.order):
            carriers = [
                parent for parent in node.parents if parent in self.direct and parent not in self.named
            ]
            if node.draw:
                self.direct[node] = {node}
            elif carriers:
                self.direct[node] = set(list(set[Node]().union(*map(self.direct.__getitem__, carriers)))[:2])
            if carriers and node.operation == "sum":
                self.summing.add(hosts[node])
            for parent in carriers:
                if not ((parent, node) in inverted or _keeps_elements_apart(parent, node)):
                    self.uneven += [parent, node]
                elif hosts[parent] is not hosts[node] and parent.size:
                    shared.append((parent, node))
        for edge in shared:
            # A sum counts as one draw here and as many there, which could change who gets a shared one.
            if any(hosts[node] in self.summing for node in edge):
                self.uneven += edge

    def plates_behind(self, nodes: Iterable[Node]) -> list[Node]:
        roots = set(nodes)
        carrying = ancestors(roots, lambda n: n not in self.direct or (n in self.named and n not in roots))
        return [node for node in carrying if node.size and node in self.direct]


def _are_in_order(host: Column, guests: Sequence[Node], through_sum: bool) -> bool:
    """Whether the host's unnamed free values can be numbered as plates."""
    if not any(guest.size for guest in guests):
        return True
    if host.node.size is None:
        return len(guests) == 1
    return not through_sum and all(guest.size == host.node.size for guest in guests)


def require_even(
    hosts: Mapping[Node, Column],
    owners: Collection[Owner],
    guests: Mapping[Column, list[Node]],
    lenient: bool,
) -> None:
    draws, free = _UnnamedDraws(hosts, owners), {owner.column for owner in owners}
    uneven = draws.uneven
    for host, own in guests.items():
        if not _are_in_order(host, own, host in draws.summing):
            uneven += [host.node, *own]
    if uneven:
        raise Uneven(draws.plates_behind(uneven))
    for host in guests:
        # The range of a whole plate is wider than an element's, which may yet be invertible.
        could_be_free = len(draws.direct.get(host.node, ())) == 1 and host not in draws.summing
        is_single = host.node.size is None
        if could_be_free and host.node not in free and not host.node.even and not (is_single and lenient):
            causes = ancestors([host.node], lambda node: node.even)
            raise Uneven([node for node in causes if node.size and not node.even], optional=is_single)

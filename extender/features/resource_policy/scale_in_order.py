"""An order of replicas in which every prefix has even domains, and as far as that allows, each unit's share.

It is dealt from the end, in rounds that take one pod from each of the largest domains. That keeps the domains even.
Within a round, a unit that is above its share gives a pod from the domain that has the most of them. With one share,
that finds a right order whenever there is one.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from extender.state import Unit


class Cell(NamedTuple):
    """Pods of one cell are interchangeable."""

    domain: str  # empty for pods that take no part in the balance
    unit: int


Order = dict[int, Cell]  # by place, from 0 for the pod that is kept longest
Targets = dict[int, list[int]]  # for each unit with a share, the pods that it should hold at each size


def order_of(cells: Counter[Cell], units: Sequence[Unit], present: Order) -> Order:
    """Pods with no domain take the last places of their unit, and the others are balanced around them."""
    loose = Counter({cell: count for cell, count in cells.items() if not cell.domain})
    if not (loose and (balanced := cells - loose)):
        return _balanced(cells, units, present)
    by_unit = _balanced(Counter(Cell("", cell.unit) for cell in cells.elements()), units, {})
    order, places = {}, []
    for place, cell in sorted(by_unit.items(), reverse=True):
        if loose[cell]:
            order[place] = cell
            loose[cell] -= 1
        else:
            places.append(place)
    return order | _within(places[::-1], balanced, units, present)


def evenly_over(places: list[int], nodes: Counter[str], present: Mapping[int, str]) -> dict[int, str]:
    """A node for each of these places, such that the most crowded lose a pod first."""
    cells = Counter({Cell(node, 0): count for node, count in nodes.items()})
    order = _within(places, cells, [Unit()], {place: Cell(node, 0) for place, node in present.items()})
    return {place: cell.domain for place, cell in order.items()}


def _within(places: list[int], cells: Counter[Cell], units: Sequence[Unit], present: Order) -> Order:
    inner = {index: present[place] for index, place in enumerate(places) if place in present}
    return {places[index]: cell for index, cell in _balanced(cells, units, inner).items()}


def _balanced(cells: Counter[Cell], units: Sequence[Unit], present: Order) -> Order:
    """As much of the present order as can stay. Its first places are dealt afresh until it is as good as a new one."""
    targets = _targets(cells, units)
    order = _Dealer(cells, targets, present).deal()
    if _errors(order, targets) == 0:
        return order
    fewest, afresh = _errors(_Dealer(cells, targets, {}).deal(), targets), 2
    while _errors(order, targets) > fewest:
        order = _Dealer(cells, targets, {place: cell for place, cell in present.items() if place >= afresh}).deal()
        afresh *= 2
    return order


def _by_unit(cells: Counter[Cell]) -> Counter[int]:
    return Counter(cell.unit for cell in cells.elements())


def _targets(cells: Counter[Cell], units: Sequence[Unit]) -> Targets:
    """As if the pods had been placed one by one. Those beyond a unit's share come last."""
    have, held = _by_unit(cells), Counter[int]()
    targets = {index: [0] for index in sorted(have, reverse=True) if units[index].share is not None}
    for size in range(1, cells.total() + 1) if targets else ():
        left = [index for index in sorted(have) if held[index] < have[index]]
        open_ = (index for index in left if index not in targets or held[index] < units[index].share_of(size))
        held[next(open_, left[0])] += 1
        for index, counts in targets.items():
            counts.append(held[index])
    return targets


def _errors(order: Order, targets: Targets) -> int:
    """By how many pods the shares are off, over all sizes."""
    held, errors = Counter[int](), 0
    for place in range(len(order)):
        held[order[place].unit] += 1
        errors += sum(abs(held[index] - counts[place + 1]) for index, counts in targets.items())
    return errors


class _Dealer:
    def __init__(self, cells: Counter[Cell], targets: Targets, present: Mapping[int, Cell]) -> None:
        self._targets = targets
        self._present = present
        self._in_unit = _by_unit(cells)
        self._left = defaultdict[str, Counter[int]](Counter)  # by domain, then unit
        for cell, count in sorted(cells.items()):
            self._left[cell.domain][cell.unit] = count
        self._order: Order = {}

    def deal(self) -> Order:
        by_size = defaultdict[int, list[str]](list)
        for domain, left in self._left.items():
            by_size[left.total()].append(domain)
        largest, size = list[str](), self._in_unit.total()
        for depth in range(max(by_size, default=0), 0, -1):
            largest += by_size[depth]
            due = dict.fromkeys(largest)
            self._deal_the_rest(self._deal_shares(range(size - 1, size - 1 - len(due), -1), due), due)
            size -= len(largest)
        return self._order

    def _take(self, place: int, cell: Cell, due: dict[str, None]) -> None:
        self._order[place] = cell
        self._left[cell.domain][cell.unit] -= 1
        self._in_unit[cell.unit] -= 1
        del due[cell.domain]

    def _deal_shares(self, places: range, due: dict[str, None]) -> list[int]:
        """Returns the places that no share needs. `due` holds the domains that have yet to give a pod."""
        settled = {self._present[place].domain for place in places if place in self._present}

        def givers_of(unit: int) -> list[str]:
            able = (domain for domain in due if self._left[domain][unit])
            return sorted(able, key=lambda domain: (domain not in settled, self._left[domain][unit]))

        givers, others = {unit: givers_of(unit) for unit in self._targets}, []
        for place in places:
            for unit, domains in givers.items():
                while domains and domains[-1] not in due:
                    domains.pop()
                if domains and self._in_unit[unit] > self._targets[unit][place]:
                    cell = self._present.get(place)
                    stays = cell and cell.unit == unit and cell.domain in due and self._left[cell.domain][unit]
                    self._take(place, cell if cell and stays else Cell(domains[-1], unit), due)
                    break
            else:
                others.append(place)
        return others

    def _deal_the_rest(self, places: list[int], due: dict[str, None]) -> None:
        """Each domain gives a pod of its last unit, and one that has a share only if it has no other."""

        def last_in(domain: str) -> Cell:
            return Cell(domain, max(+self._left[domain], key=lambda unit: (unit not in self._targets, unit)))

        cells = sorted(map(last_in, due), key=lambda cell: -cell.unit)
        unplaced, free = dict.fromkeys(cells), []
        for place, cell in zip(places, cells, strict=True):
            if (present := self._present.get(place)) and present in unplaced and present.unit == cell.unit:
                del unplaced[present]
                self._take(place, present, due)
            else:
                free.append(place)
        for place, cell in zip(free, unplaced, strict=True):
            self._take(place, cell, due)

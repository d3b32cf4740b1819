"""Holding files out."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from eventface.datasets.items import Item

_SET_AND_NUMBER = re.compile(r"[^_]+_\d+(?=_)")


def split_by_file(
    items: Sequence[Item], share: float, rng: np.random.Generator
) -> tuple[list[Item], list[Item]]:
    """Files to learn from, and files held out: that share of each kind, with faces and without.

    Files that show the same person stay together, unless that joins all that have faces.
    """
    groups = _by_person(items)
    if sum(any(not items[i].face_free for i in group) for group in groups) < 2:
        groups = [[index] for index in range(len(items))]
    kinds = defaultdict(list)
    for group in groups:
        first = items[group[0]]
        kinds[first.kind, first.face_free, bool(_people_in(first))].append(group)
    held: set[int] = set()
    for _, members in sorted(kinds.items()):
        count = min(math.ceil(share * len(members)), len(members) - 1)
        held.update(i for group in rng.choice(len(members), count, False) for i in members[group])
    return [item for i, item in enumerate(items) if i not in held], [items[i] for i in sorted(held)]


def _people_in(item: Item) -> set[str]:
    """As its labels name them. Without that, photos named SET_NUMBER_... have a person a number."""
    numbered = _SET_AND_NUMBER.match(item.path.name) if item.kind == "photo" else None
    return item.labels.people or ({numbered[0]} if numbered else set())


def _by_person(items: Sequence[Item]) -> list[list[int]]:
    joined = DisjointSet(range(len(items)))
    first_with: dict[str, int] = {}
    for index, item in enumerate(items):
        for person in _people_in(item):
            joined.merge(index, first_with.setdefault(person, index))
    return sorted(map(sorted, joined.subsets()))

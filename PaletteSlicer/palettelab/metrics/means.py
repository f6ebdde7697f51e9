"""Means of score records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from palettelab.metrics.scores import METRICS


def mean_scores(records: Iterable[Mapping[str, Any]], by: Sequence[str]) -> list[dict[str, Any]]:
    """For each group, the means over its `n` non-empty references, with its misses and false positives."""
    groups = defaultdict(list)
    for record in records:
        groups[tuple(record[key] for key in by)].append(record)
    means = []
    for keys, group in groups.items():
        outcomes = [record["outcome"] for record in group]
        values = {name: [record[name] for record in group if record[name] is not None] for name in METRICS}
        means.append(
            {
                **dict(zip(by, keys, strict=True)),
                "n": len(values["dice"]),
                **{name: fmean(found) if found else None for name, found in values.items()},
                "missed": outcomes.count("missed"),
                "false-positive": outcomes.count("false-positive"),
            }
        )
    return means

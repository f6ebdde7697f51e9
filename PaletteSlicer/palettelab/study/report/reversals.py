"""Effects whose sign turns: between contrasts, between labels, or with the direction of transfer."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from palettelab.report.page import Cell, Table
from palettelab.report.wording import count
from palettelab.stats.paired import ALPHA
from palettelab.stats.scores import ALL_LABELS
from palettelab.study.report.findings import Findings

# Among many labels some always differ in sign, so there each side must be a Dice point from zero.
_VISIBLE, _A_POINT = 0.0005, 0.01
_NAMED = 3


class Reversal(NamedTuple):
    """`sides` has the comparisons' rows by a phrase for each."""

    kind: str
    arm: str
    against: str
    place: str
    sides: dict[str, Any]

    @property
    def firmness(self) -> int:
        """On how many of the two sides a difference is significant."""
        return len({row.delta > 0 for row in self.sides.values() if row.p_holm < ALPHA})


def find_reversals(settings: Sequence[Findings], pairs: Sequence[tuple[str, str]]) -> list[Reversal]:
    """Of every arm against the reference and of the further pairs, the firmest first."""
    found: list[Reversal] = []
    arms = dict.fromkeys((arm, findings.against) for findings in settings for arm in findings.rivals)
    for pair in dict.fromkeys([*arms, *pairs]):
        for findings in settings:
            found += _within(findings, *pair)
        for one, other in combinations(settings, 2):
            if one.dataset == other.dataset:
                found += _between(one, other, *pair)
    return sorted(found, key=lambda reversal: -reversal.firmness)


def reversal_cautions(reversals: Sequence[Reversal], reference: str) -> Iterator[str]:
    for kind, arm, against, place, sides in reversals[: 2 if len(reversals) <= 2 else 1]:
        who = arm + f" against {against}" * (against != reference) + f" ({place})" * bool(place)
        opening = {
            "contrasts": f"The pooled figure for {who} hides opposite signs",
            "labels": f"The mean over labels for {who} hides opposite signs",
            "directions": f"The effect of {who} turns with the direction of transfer",
        }[kind]
        gains, losses = _sides(sides)
        numbers = ", ".join(f"{100 * sides[name].delta:+.1f} {name}" for name in gains[:2] + losses[:2])
        more = f" {count(len(reversals) - 1, 'more reversal')} are listed below." * (len(reversals) > 2)
        yield f"{opening}: {numbers}.{more}"


def reversals_table(reversals: Sequence[Reversal]) -> Table:
    def cell(sides: dict[str, Any], names: list[str]) -> Cell:
        texts = [f"{100 * sides[n].delta:+.1f}{'*' * (sides[n].p_holm < ALPHA)} {n}" for n in names[:_NAMED]]
        texts += [f"and {len(names) - _NAMED} more"] * (len(names) > _NAMED)
        return Cell(texts[0], "\n".join(texts[1:]))

    rows = [
        [
            Cell(f"{found.arm} − {found.against}", found.place),
            Cell(found.kind),
            *(cell(found.sides, names) for names in _sides(found.sides)),
        ]
        for found in reversals
    ]
    header = [Cell(title) for title in ("Difference", "Turns between", "Gains", "Losses")]
    caption = (
        f"{count(len(rows), 'sign reversal')}, in Dice points. * marks p < {ALPHA}; the rest may be chance"
    )
    return Table(caption, header, rows, folded=len(rows) > 8, name="reversals", text_columns=4)


def _within(findings: Findings, arm: str, against: str) -> Iterator[Reversal]:
    contrasts = {f"on {c}": findings.effect(arm, c, against=against) for c in findings.unseen}
    labels = {
        f"for {name}": findings.effect(arm, findings.headline, label=label, against=against)
        for label, name in findings.labels.items()
    }
    for kind, rows, least in (("contrasts", contrasts, _VISIBLE), ("labels", labels, _A_POINT)):
        if sides := _opposed(rows, least):
            yield Reversal(kind, arm, against, findings.place, sides)


def _between(one: Findings, other: Findings, arm: str, against: str) -> Iterator[Reversal]:
    """Over all labels or, where a side is significant, for one."""
    place = one.dataset * (one.place != f"trained on {one.train_contrast}")
    for label, name in {ALL_LABELS: "", **(one.labels if len(one.labels) > 1 else {})}.items():
        rows = {
            f"for {name + ', ' * bool(name)}{start.train_contrast} → {end.train_contrast}": start.effect(
                arm, end.train_contrast, label=label, against=against
            )
            for start, end in ((one, other), (other, one))
        }
        reversal = Reversal("directions", arm, against, place, _opposed(rows, _A_POINT))
        if reversal.sides and (label == ALL_LABELS or reversal.firmness):
            yield reversal


def _opposed(rows: dict[str, Any], least: float) -> dict[str, Any]:
    large = {name: row for name, row in rows.items() if row and abs(row.delta) >= least}
    return large if len({row.delta > 0 for row in large.values()}) == 2 else {}


def _sides(sides: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The gains and the losses, each with the largest first."""
    names = sorted(sides, key=lambda name: -abs(sides[name].delta))
    return [n for n in names if sides[n].delta > 0], [n for n in names if sides[n].delta < 0]

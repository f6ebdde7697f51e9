"""The sentences that a report opens with: a few, however many arms and settings it has."""

from collections.abc import Iterator, Sequence
from typing import Any

from palettelab.report.wording import count, interval, listed, p_value
from palettelab.stats.scores import POOLED
from palettelab.study.report.findings import Findings, is_clear

SEEDS_FOR_A_RECIPE = 3
MOST_ANSWERS = 3


def answers(settings: Sequence[Findings]) -> Iterator[str]:
    several = len({findings.dataset for findings in settings}) > 1
    if len(settings) > MOST_ANSWERS:
        settings = [findings for findings in settings if findings.rivals] or settings
    if len(settings) > MOST_ANSWERS:
        yield from _across(settings)
        return
    each_arm = sum(max(1, len(findings.rivals)) for findings in settings) <= MOST_ANSWERS
    for findings in settings:
        opening = f"Trained on {findings.train_contrast}"
        if several:
            opening += f" and {'tested' if findings.is_ensemble else 'evaluated'} on {findings.dataset}"
        if not findings.rivals:
            yield f"{opening}, {_alone(findings)}."
        elif each_arm or len(findings.rivals) == 1:
            yield from (f"{opening}, {_compared(findings, arm)}." for arm in findings.rivals)
        else:
            yield f"{opening}, {_of_many(findings)}."


def few_seeds(findings: Findings, arm: str) -> bool:
    return min(len(findings.seeds[name]) for name in (arm, findings.against)) < SEEDS_FOR_A_RECIPE


def _alone(findings: Findings) -> str:
    arm = _best(findings)
    shown = findings.contrasts if len(findings.contrasts) <= 4 else [findings.contrasts[0], POOLED]
    means = [
        f"{100 * findings.mean(arm, c):.1f} on {findings.role(c)}"
        for c in shown
        if len(findings.values(arm, c))
    ]
    best = f", the highest of {len(findings.arms)} arms" * (len(findings.arms) > 1)
    return f"{findings.name(arm)} reached a mean Dice of {listed(means)}{best}"


def _best(findings: Findings) -> str:
    """Arms that lack labels or scans come last, since their means are of something else."""
    tested = [arm for arm in findings.arms if len(findings.values(arm, findings.headline))]
    return max(tested, key=lambda arm: (not findings.coverage(arm), findings.mean(arm, findings.headline)))


def _compared(findings: Findings, arm: str) -> str:
    row, own = findings.overall(arm), findings.effect(arm, findings.train_contrast)
    who, other = findings.name(arm), findings.against
    if few_seeds(findings, arm):
        who, other = f"the {who} models", f"the {other} models"
    where = _where(findings, [arm], row)
    if is_clear(row):
        direction = "higher" if row.delta > 0 else "lower"
        verdict = f"scored {abs(100 * row.delta):.1f} Dice points {direction} than {other} {where} ("
    else:
        verdict = f"did not clearly differ from {other} {where} ({100 * row.delta:+.1f} Dice points, "
    sentence = f"{who} {verdict}{evidence(row)})"
    if own and own is not row:
        sentence += f"; on {findings.train_contrast} itself the difference was {100 * own.delta:+.1f}"
    return sentence


def _of_many(findings: Findings) -> str:
    rows = [findings.overall(arm) for arm in findings.rivals]
    best = max(rows, key=lambda row: row.delta)
    higher, lower = _tally(rows)
    other, where = findings.against, _where(findings, findings.rivals, best)
    other = f"the {other} models" if few_seeds(findings, best.arm) else other
    verdict = f"none of {len(rows)} arms clearly differed from {other} {where}"
    if higher or lower:
        verdict = f"{higher or 'none'} of {len(rows)} arms scored clearly higher than {other} {where}"
        verdict += f", and {lower} scored lower" * bool(lower)
    return (
        f"{verdict}. The best was {findings.name(best.arm)}, "
        f"at {100 * best.delta:+.1f} Dice points ({evidence(best)})"
    )


def _across(settings: Sequence[Findings]) -> Iterator[str]:
    by_arm: dict[str, list[Any]] = {}
    for findings in settings:
        for arm in findings.rivals:
            by_arm.setdefault(arm, []).append(findings.overall(arm))
    kind = (
        "dataset–contrast pair"
        if len({findings.dataset for findings in settings}) > 1
        else "training contrast"
    )
    if not by_arm:
        means = [100 * findings.mean(_best(findings), findings.headline) for findings in settings]
        span = f"{min(means):.1f} to {max(means):.1f}"
        yield f"In {count(len(settings), kind)}, the best mean Dice ran from {span}."
        return
    ranked = sorted(by_arm, key=lambda arm: -sum(row.delta for row in by_arm[arm]) / len(by_arm[arm]))
    for arm in ranked if len(ranked) <= MOST_ANSWERS else ranked[:1]:
        higher, lower = _tally(rows := by_arm[arm])
        deltas = [100 * row.delta for row in rows]
        few = any(few_seeds(findings, arm) for findings in settings if arm in findings.rivals)
        who, other = (f"the {name} models" if few else name for name in (arm, settings[0].against))
        who += f", on average the best of {len(ranked)} arms," * (len(ranked) > MOST_ANSWERS)
        unseen = [row.contrast == POOLED for row in rows]
        where = " on unseen contrasts" * any(unseen) + " (where there were any)" * (len(set(unseen)) > 1)
        yield (
            f"Of {count(len(rows), kind)}, {who} scored clearly higher than {other}{where} in "
            f"{higher or 'none'} and lower in {lower or 'none'} "
            f"({min(deltas):+.1f} to {max(deltas):+.1f} Dice points)."
        )


def _tally(rows: Sequence[Any]) -> tuple[int, int]:
    clear = [row.delta for row in rows if is_clear(row)]
    return sum(delta > 0 for delta in clear), sum(delta < 0 for delta in clear)


def _where(findings: Findings, arms: Sequence[str], row: Any) -> str:
    unseen = [c for c in findings.unseen if any(findings.effect(arm, c) for arm in arms)]
    return f"on unseen {listed(unseen, 5)}" if row.contrast == POOLED else "on that same contrast"


def evidence(row: Any) -> str:
    return f"{interval(row, 100)}, {p_value(row.p)}, {count(row.n, 'subject')}"

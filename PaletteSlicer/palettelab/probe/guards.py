"""Columns that must not become features, told by their names and by their values."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from palettelab.probe.features import Features
from palettelab.probe.protocol import Target

COPY_CORRELATION = 0.999
_IDENTIFIER = re.compile(
    r"(.*_)?(id|ids|uid|guid|eid|rid|ptid|mrn|patno|subjid|subjectid|subjectkey|accession)"
    r"|(id|subject|subj|sub|participant|patient|case|row|record|scan|image)(_?(no|nr|num|number|code|name))?"
    r"|id_.*|index|unnamed.*|#|no\.?|run"
)
_ABOUT_THE_PERSON = {
    *("age", "sex", "gender", "male", "female", "birth", "dob", "yob", "date", "year"),
    *("site", "scanner", "cohort", "batch", "diagnosis", "dx", "group", "label", "target", "fold", "split"),
}


def words(column: str) -> list[str]:
    return re.findall(r"[^\W_]+", column)


def refuse_name(column: str, targets: Collection[str], others: Collection[str], asked: bool) -> str | None:
    """`others` are the participants' columns. A column that was `asked` for by name may be one of them."""
    own = f" {' '.join(words(column))} "
    for target in targets:
        if column == target:
            return "a target"
        if f" {' '.join(words(target))} " in own and not asked:
            return f"named like the target {target}"
    if _IDENTIFIER.fullmatch(column):
        return "an identifier"
    # `label_17` and `group_3` are regions and features, where `label` and `dx_group` are not.
    is_numbered = re.fullmatch(r"(label|group)_\d+.*", column)
    if not asked and (column in others or (_ABOUT_THE_PERSON & set(words(column)) and not is_numbered)):
        return "about the participant, not a measure"
    return None


def refuse_numbering(features: Features) -> dict[str, str]:
    """Row numbers and the digits of a subject's name give away whatever the table is sorted by."""
    digits = [re.findall(r"\d+", visit.subject) for visit in features.visits]
    numbers = np.array([float(max(found, key=len)) if found else np.nan for found in digits])
    reasons = {}
    for column, values in zip(features.columns, features.values.T, strict=True):
        steps = np.diff(np.sort(values))
        counts_up = (values % 1 == 0).all() and steps.all() and np.ptp(values) < 2 * len(values)
        if len(values) > 9 and (counts_up or (values == numbers).all()):
            reasons[column] = "an identifier"
    return reasons


def refuse_values(features: Features, targets: Sequence[Target]) -> dict[str, str]:
    """Columns that hold nothing, and targets under another name or in another unit."""
    reasons = {}
    for column, values in zip(features.columns, features.values.T, strict=True):
        if len(np.unique(values[~np.isnan(values)])) < 2:
            reasons[column] = "the same for everyone, or empty"
        for target in targets:
            if column not in reasons and not target.part_of and _is_copy(values[target.rows], target):
                reasons[column] = f"a copy of the target {target.name}"
    return reasons


def _is_copy(values: np.ndarray, target: Target) -> bool:
    known = ~np.isnan(values)
    values, truth = values[known], target.truth[known]
    levels, codes = np.unique(values, return_inverse=True)
    if len(values) < 10 or len(levels) < 2 or np.ptp(truth) == 0:
        return False
    if target.classes:  # a code with a few values, each of which belongs to one class
        pairs = len(np.unique(codes * len(target.classes) + truth))
        return pairs == len(levels) <= min(3 * len(target.classes), len(values) / 5)
    steps = np.diff(values[np.lexsort((values, truth))])
    in_step = len(levels) > 3 and ((steps >= 0).all() or (steps <= 0).all())
    return bool(in_step or abs(np.corrcoef(values, truth)[0, 1]) > COPY_CORRELATION)

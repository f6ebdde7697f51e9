"""What a reader must know before trusting the answer: one sentence for each kind of doubt."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from palettelab.report.wording import count, listed
from palettelab.stats.paired import ALPHA, holm, subjects_needed
from palettelab.stats.scores import CASE
from palettelab.study.report.answers import few_seeds
from palettelab.study.report.findings import Findings
from palettelab.study.report.sources import Source


def failures(sources: Sequence[Source]) -> Iterator[str]:
    failed = [run for source in sources if source.manifest for run in source.manifest.failures.items()]
    if failed:
        run, cause = failed[0][0], failed[0][1].strip().partition("\n")[0][:300]
        yield (
            f"{count(len(failed), 'run')} failed, so these results are incomplete. "
            f"{'The first was ' * (len(failed) > 1)}{run}: {cause}"
        )


def missing_reference(settings: Sequence[Findings]) -> Iterator[str]:
    if lacking := [findings for findings in settings if findings.against not in findings.arms]:
        where = f" for {_places(lacking)}" * (len(lacking) < len(settings))
        yield f"The reference arm {lacking[0].against} has no scores{where}, so nothing is compared with it."


def unscored_datasets(scores: pd.DataFrame, settings: Sequence[Findings]) -> Iterator[str]:
    """Such as a test set of healthy subjects."""
    others = scores[~scores["dataset"].isin([findings.dataset for findings in settings])]
    for dataset, rows in others.groupby("dataset"):
        yield _all_empty(dataset, rows)


def cautions(settings: Sequence[Findings]) -> Iterator[str]:
    tested = {contrast for findings in settings for contrast in findings.cube.contrasts}
    if untested := [found.train_contrast for found in settings if found.train_contrast not in tested]:
        yield f"No score is on {listed(untested)}, the training contrast, so all count as unseen."
    for kind in (_uneven, _too_few_subjects, _too_few_for_holm, _uneven_seeds, _empty_references):
        yield from _briefly(settings, kind)
    if any(few_seeds(findings, arm) for findings in settings for arm in findings.rivals):
        yield (
            "With fewer than three seeds, this speaks of these trained models, not of the recipes: "
            "the tests do not see how much training varies."
        )
    if (most := max(len(findings.rivals) for findings in settings)) > 2:
        yield f"P-values are not corrected for trying {most} arms, so the best one's lead may be overstated."


def _briefly(settings: Sequence[Findings], kind: Callable[[Findings], Iterable[str]]) -> Iterator[str]:
    """Each sentence once, with the settings that it is true of."""
    where: dict[str, list[Findings]] = {}
    for findings in settings:
        for sentence in kind(findings):
            where.setdefault(sentence, []).append(findings)
    for sentence, true_of in where.items():
        yield sentence if len(true_of) == len(settings) else f"For {_places(true_of)}: {sentence}"


def _places(settings: Sequence[Findings]) -> str:
    places = [
        f"the models {found.place}" if found.place.startswith("trained") else found.place
        for found in settings
    ]
    return "; ".join(places[:3]) + f" and {len(places) - 3} more" * (len(places) > 3)


def _uneven(findings: Findings) -> Iterator[str]:
    if partial := [findings.name(arm) for arm in findings.arms if findings.coverage(arm)]:
        yield (
            f"The arms' means are not all over the same labels and scans: {listed(partial, 4)}. "
            "Compare them by the paired differences, which use only what both arms scored."
        )


def _too_few_subjects(findings: Findings) -> Iterator[str]:
    sizes = {arm: findings.overall(arm).n for arm in findings.rivals}
    if few := {arm: n for arm, n in sizes.items() if n < subjects_needed()}:
        which = f" of {listed(few, 3)}" * (len(few) < len(sizes))
        subjects = count(max(few.values()), "subject")
        yield f"With {subjects}, the test{which} cannot reach p < {ALPHA}. It needs six."


def _too_few_for_holm(findings: Findings) -> Iterator[str]:
    """Even if every subject changed the same way, in every contrast."""
    hopeless: dict[str, int] = {}
    for arm in findings.rivals:
        if findings.overall(arm).n >= subjects_needed():
            rows = [row for contrast in findings.unseen if (row := findings.effect(arm, contrast))]
            least = holm([2.0 ** (1 - row.n) for row in rows])
            hopeless |= {row.contrast: row.n for row, p in zip(rows, least, strict=True) if p >= ALPHA}
    if hopeless:
        tests = len(findings.unseen)
        which = "any one of them" if len(hopeless) == tests else listed(hopeless)
        yield (
            f"With {count(max(hopeless.values()), 'subject')} and Holm's correction over {tests} unseen "
            f"contrasts, the test on {which} cannot reach p < {ALPHA}. It needs {subjects_needed(tests)}."
        )


def _uneven_seeds(findings: Findings) -> Iterator[str]:
    if arms := [arm for arm in findings.rivals if findings.seeds[arm] != findings.seeds[findings.against]]:
        yield f"{listed([findings.against, *arms], 4)} differ in their seeds. Each is averaged over its own."


def _empty_references(findings: Findings) -> Iterator[str]:
    blank = findings.scores[findings.scores["dice"].isna()]
    if unexplained := len(blank[blank["outcome"] == ""].drop_duplicates(CASE)):
        cases = count(unexplained, "case")
        yield f"A blank Dice is taken for an empty reference: that leaves {cases} out of every arm."
    for contrast, rows in blank[~blank["contrast"].isin(findings.contrasts)].groupby("contrast"):
        yield _all_empty(contrast, rows)


def _all_empty(name: str, rows: pd.DataFrame) -> str:
    spurious = (rows["outcome"] == "false-positive").groupby(rows["arm"], sort=False).sum()
    numbers = ", ".join(f"{number} for {arm}" for arm, number in spurious.items())
    return f"Every reference of {name} is empty, so it has no scores. False positives: {numbers}."

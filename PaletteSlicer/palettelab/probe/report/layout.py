"""The order of a probe's report, and its methods text."""

from collections.abc import Iterator, Mapping, Sequence

from palettelab.probe.findings import PREPROCESSING, REFERENCE, Findings
from palettelab.probe.forest import FOREST
from palettelab.probe.report import sections
from palettelab.probe.report.answers import answers, cautions
from palettelab.report.page import Block, Page, Section
from palettelab.report.wording import count, listed

_SECTIONS = {
    "Scores": sections.scores,
    "Learning curves": sections.curves,
    "Correlation": sections.correlation,
    "Preprocessing": sections.preprocessing,
    "Contrast sensitivity": sections.contrast,
    "Subjects and columns": sections.data,
}
_SCORES = (
    "A score averages each subject's out-of-fold hits or errors over their visits and the seeds, and then "
    "the subjects. Balanced accuracy is the mean recall of the classes, and MAE is the mean absolute error "
    "in the target's unit. Chance is one over the number of classes, or the MAE of guessing the median. The "
    "held-out score is that of each fold's forest on the seed's held-out subjects."
)
_SIMILARITY = (
    "Correlation and linear CKA (Kornblith et al. 2019) are taken across subjects, on the z-scored features "
    "of each subject's first visit. Unrelated sets have a CKA well above 0 when subjects are few, so each "
    "comes with its chance: the mean CKA if one side's subjects were shuffled."
)


def lay_out(findings: Sequence[Findings], failures: Mapping[str, str]) -> Page:
    title = f"PaletteSlicer probe: {findings[0].manifest.title}"
    page = Page(title, answers(findings), list(cautions(findings, failures)))
    for heading, part in _SECTIONS.items():
        blocks: list[Block] = []
        for found in findings:
            own = list(part(found))
            blocks += [Section(found.dataset.name, own)] if own and len(findings) > 1 else own
        page.sections += [Section(heading, blocks)] * bool(blocks)
    page.sections.append(Section("Method", list(_method(findings))))
    return page


def _method(findings: Sequence[Findings]) -> Iterator[str]:
    manifest = findings[0].manifest
    protocol, grouped = manifest.protocol, [one for one in manifest.datasets if one.group_by]
    percents = listed((f"{100 * fraction:g}" for fraction in protocol.fractions), 50)
    held_out = f"held out about {protocol.held_out:.0%} of the subjects and dealt the rest"
    yield (
        f"The probe is scikit-learn {manifest.versions['scikit-learn']}'s random forest: {protocol.trees} "
        f"trees of depth {FOREST['max_depth']}, splits of at least {FOREST['min_samples_split']} samples "
        f"among √d features, and balanced class weights. Each seed (of {len(protocol.seeds)}) "
        f"{held_out if protocol.held_out else 'dealt the subjects'} into {protocol.folds} folds, stratified "
        "by class or by quintile, with all visits of a subject together. Every set of features has the same "
        f"splits. The forests were trained on nested {percents}% "
        "of a fold's training subjects, with at least one of each class."
        + "".join(
            f" In {one.name}, folds are whole groups of {one.group_by}, unstratified." for one in grouped
        )
    )
    yield _SCORES
    if tests := findings[0].family_size(REFERENCE):
        others = findings[0].family_size(PREPROCESSING)
        yield (
            "Two sets are compared by swapping their out-of-fold predictions for each subject"
            f"{', or for each group where there are groups' * bool(grouped)}, in {protocol.permutations:,} "
            "two-sided permutations. Subjects train the forests that predict one another, which can double "
            "the variance of a difference, so the permuted differences are widened by √2, and so are the "
            f"95% t intervals. P-values are Bonferroni-corrected over the {count(tests, 'test')} against a "
            f"reference{f', and separately over the {others} between preprocessings' * bool(others)}. "
            "Intervals are not corrected. Bold marks p < 0.05. Undecided does not mean equal."
        )
    if any(found.likenesses for found in findings):
        yield _SIMILARITY
    yield from dict.fromkeys(" ".join(one.methods) for one in manifest.datasets if one.methods)

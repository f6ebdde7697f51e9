"""The order and wording of a texture study's report."""

from collections.abc import Iterator, Sequence

from palettelab.report.figures import ngf_plot
from palettelab.report.page import Page, Picture, Section, Table
from palettelab.report.wording import count
from palettelab.texture.study.findings import Findings
from palettelab.texture.study.gallery import Strip
from palettelab.texture.study.real import FEWEST_LABEL_VOXELS, RESAMPLED, ROI
from palettelab.texture.study.tables import means_table, real_tables, tests_table

_FORMS = {
    False: (
        "Without blur",
        "NGF is 1 where a variant's edges run as the source's do. Every blur and resolution step is off "
        "here, so this measures the change of intensities alone.",
    ),
    True: (
        "With blur",
        "The same draws, with the blur and resolution steps that the recipes have in training.",
    ),
}
_GALLERY = (
    "For each recipe, the scan's variant of median NGF without blur, above its NGF map. "
    "The figure is the mean over the whole ROI, not over the slice."
)
_MEASURE = (
    "NGF, the normalised gradient field (Haber and Modersitzki 2006), is the squared cosine of the angle "
    "between the Sobel gradients of two images, so it ignores their sign and size. Independent noise gives "
    "1/3 in 3-D and 1/2 in 2-D, and a flat image gives 0. It is averaged over an ROI: the source above a "
    "tenth of its 99th percentile, or the body in CT, eroded by three voxels. It says what a recipe keeps, "
    "not how well a model trained with it segments."
)
_STATISTICS = (
    "The subject is the unit: NGF is averaged over variants and scans within a subject first, and pooled is "
    "a subject's mean over their contrasts. Intervals are paired t intervals, and are not corrected. "
    "P-values come from two-sided Wilcoxon signed-rank tests. In each table they are Holm-corrected over "
    "all recipes and contrasts, and in the pooled column over the recipes; bold marks p < 0.05."
)


def lay_out(title: str, findings: Findings, gallery: Sequence[Strip]) -> Page:
    page = Page(f"PaletteSlicer texture study: {title}", [findings.answer()], list(findings.cautions()))
    if findings.contrasts:
        for blur, (heading, introduction) in _FORMS.items():
            page.sections.append(Section(heading, [introduction, *_results(findings, blur)]))
    page.sections += [
        Section("Between real contrasts", list(_real_contrasts(findings))),
        Section("Gallery", [_GALLERY, *(strip.picture() for strip in gallery)]),
        Section("Method", [_design(title, findings), _MEASURE, _STATISTICS]),
    ]
    return page


def _results(findings: Findings, blur: bool) -> Iterator[Table | Picture]:
    yield means_table(findings, blur)
    panels = {c: (findings.subjects[blur, c].to_numpy(), findings.floors(c)) for c in findings.contrasts}
    caption = "One blue line per subject. Black is the mean, and the dashed line is chance."
    yield Picture(caption, ngf_plot(panels, findings.recipes))
    if len(findings.recipes) > 1:
        yield tests_table(findings, blur)


def _real_contrasts(findings: Findings) -> Iterator[str | Table]:
    real = findings.real
    if real.empty:
        yield "No subject has two of the contrasts studied, so there is nothing to compare."
        return
    if findings.real_means.empty:
        yield "No two scans of a subject share a region that is large enough to compare."
        return
    yield (
        "This is how much texture there is to transfer. Where two contrasts of one subject agree only by "
        f"chance ({findings.chance() or '1/3 in 3-D'}), the edges learned in one are not found in the other."
    )
    yield from real_tables(findings.real_means)
    notes = [
        "Each scan of a pair is the source in turn, with its own ROI and labels. Labels are not eroded, so "
        "their edges count. The scans are not registered here, and misregistration pulls NGF towards chance."
    ]
    whole, labels = real[real["label"] == ROI], real[real["label"] != ROI]
    if resampled := (whole["alignment"] == RESAMPLED).sum():
        notes.append(
            f"In {resampled} of {len(whole)} comparisons the grids differ, and the other scan was "
            "interpolated onto the source's in world space."
        )
    if small := labels["ngf"].isna().sum():
        notes.append(
            f"Labels under {FEWEST_LABEL_VOXELS} voxels are left out: {small} of {len(labels)} measurements."
        )
    yield " ".join(notes)


def _design(title: str, findings: Findings) -> str:
    subjects = count(len({scan.subject for scan in findings.scans}), "subject")
    variants = count(findings.variants["variant"].nunique(), "variant")
    return (
        f"The cohort {title} gave {count(len(findings.scans), 'scan')} of {subjects}. Each recipe made "
        f"{variants} of each scan without blur, and as many with it. No voxel moves, and a recipe's "
        "synthesis always applies. Each scan has seeds of its own, which all recipes share; texture.csv "
        "lists them, and texture.json has the recipes' steps."
    )

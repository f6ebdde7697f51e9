"""A study's scans: those that are cross-validated, and the test sets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from palettelab.data.check import CheckedCohort, Inspection, check_cohort, repeats
from palettelab.data.cohort import Cohort, name_scans
from palettelab.data.folds import set_aside_again
from palettelab.data.participants import Participants
from palettelab.data.targets import Regions, Targets
from palettelab.files import UserError, suggest
from palettelab.files.documents import file_name
from palettelab.files.tables import pair_subjects, person, spelling
from palettelab.stats.scores import MACRO, POOLED
from palettelab.study.config import Study, TestSet
from palettelab.study.manifest import Manifest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """`scans` holds, for each training contrast, what its models are tested on. `labels` are those scored."""

    name: str
    scans: dict[str, dict[str, Inspection]]
    labels: tuple[int, ...]
    participants: Participants
    source: Cohort

    @property
    def subjects(self) -> list[str]:
        return sorted({found.scan.subject for scans in self.scans.values() for found in scans.values()})


def read_datasets(
    study: Study, path: Path, results: Path, earlier: Manifest | None
) -> tuple[list[Dataset], Targets]:
    """The cross-validated dataset, and then each test set. Whom `results` has held out stays so."""
    checked = check_cohort(study.cohort, study.ignore).require_sound()
    if checked.labelled(POOLED) or checked.labelled(MACRO):
        raise UserError(f"{study.cohort}: '{POOLED}' and '{MACRO}' name summaries. Rename that contrast.")
    checked.log_warnings()
    targets = checked.cohort.targets(study.regions)
    targets.require_in(checked.labels, path)
    cases = [checked.cases(contrast) for contrast in study.train_contrast or [None]]
    channels = {scans[0].scan.contrast: bool(scans[0].scan.channels) for scans in cases}
    participants = Participants(study.participants) if study.participants else Participants.of(study.cohort)
    remaining = {found.scan.subject for found in checked.labelled()}

    tests = []
    for test in study.test:
        own = test.cohort is None or test.cohort.resolve() == study.cohort.resolve()
        source = checked if own or not test.cohort else _other_cohort(test, test.cohort, checked)
        table = participants if own else Participants.of(source.cohort.path)
        name = test.name or ("held-out" if own else source.cohort.name)
        subjects = _chosen(test, source, table, path)
        if test.share:
            pool = [found for found in source.labelled() if found.scan.subject in subjects]
            subjects = _share(test.share, name, pool, results, earlier)
        remaining -= subjects if own else set()
        labels, mapping = _mapped(test, name, source, checked, targets, path)
        mapping = {} if own and not test.labels else mapping
        scans = _tested(source, channels, study, subjects, f"{file_name(name)}_", tuple(mapping.items()))
        if not any(scans.values()):
            raise UserError(f"{path}: the test set {name} is left with no labelled scan to test on.")
        tests.append(Dataset(name, scans, tuple(labels), table, source.cohort))

    for contrast in study.test_contrasts:
        known = {found.scan.contrast for found in checked.labelled()}
        known |= {found.scan.contrast for test in tests for s in test.scans.values() for found in s.values()}
        if spelling(contrast) not in map(spelling, known):
            raise UserError(
                f"{path}: no labelled scan has the contrast '{contrast}'. {suggest(contrast, known)}"
            )
    if earlier:
        _require_unspent([f for f in checked.labelled() if f.scan.subject in remaining], results, earlier)
    scans = _tested(checked, channels, study, remaining)
    cohort = Dataset(checked.cohort.name, scans, tuple(checked.labels), participants, checked.cohort)
    datasets = [cohort, *tests]
    if len({file_name(dataset.name).casefold() for dataset in datasets}) < len(datasets):
        raise UserError(
            f"{path}: two of the cohorts and test sets have one name. Give each test set a 'name'."
        )
    return datasets, targets


def _mapped(
    test: TestSet, name: str, source: CheckedCohort, checked: CheckedCohort, targets: Targets, path: Path
) -> tuple[list[int], dict[int, int]]:
    """The study's labels that a test set is scored on, and the study's value for each of its own."""
    labels = sorted(set(test.labels.values()) - {0, targets.ignore}) if test.labels else source.labels
    if unknown := set(labels) - set(checked.labels):
        raise UserError(
            f"{path}: {name} has the label {min(unknown)}, which {checked.cohort.path} lacks. "
            "Map its labels to the study's, as 'labels: {6: 1}' does."
        )
    if absent := sorted(set(test.labels) - {0, source.cohort.ignore, *source.labels}):
        raise UserError(f"{source.cohort.path}: has no label {absent[0]} to map. It has {source.labels}.")
    if targets.regions and not scorable(targets.regions, checked.labels, labels):
        raise UserError(f"{path}: {name} has no region to be scored on, as each has a label that it lacks.")
    mapping = dict(test.labels or ((label, label) for label in labels))
    if source.cohort.ignore:
        mapping.setdefault(source.cohort.ignore, targets.ignore or 0)
    return labels, mapping


def _other_cohort(test: TestSet, path: Path, trained: CheckedCohort) -> CheckedCohort:
    other = check_cohort(path).require_sound()
    other.log_warnings()
    if leaks := repeats([*trained.inspections, *other.inspections]):
        raise UserError(f"{path}: a test set must be new to the models. {leaks[0]}")
    ours, theirs = ({person(scan.subject) for scan in one.cohort.scans} for one in (trained, other))
    if shared := sorted(ours & theirs):
        log.warning(
            "%s: %d of its subjects, such as %s, have the name of one in %s. If they are the same people, "
            "its scores are too good: list their scans in that cohort instead.",
            *(path, len(shared), shared[0], trained.cohort.path),
        )
    if other.cohort.ignore and not trained.cohort.ignore and other.cohort.ignore not in test.labels:
        raise UserError(
            f"{path}: has the ignore label {other.cohort.ignore}, so the study needs an 'ignore' too."
        )
    for label, name in other.cohort.label_names.items() if not test.labels else ():
        if spelling(name) != spelling(own := trained.cohort.label_names.get(label, name)):
            raise UserError(
                f"{path}: its label {label} is '{name}', and the study's is '{own}'. "
                "Map its labels to the study's, as 'labels: {1: 1}' does."
            )
    return other


def scorable(regions: Regions, labels: Sequence[int], present: Sequence[int]) -> Regions:
    """The regions of which a test set has every label that the cohort has."""
    lacking = set(labels) - set(present)
    return {name: members for name, members in regions.items() if not lacking & set(members)}


def _chosen(test: TestSet, source: CheckedCohort, table: Participants, path: Path) -> set[str]:
    known = {scan.subject for scan in source.cohort.labelled}
    named = pair_subjects(test.subjects, known)
    if unknown := [typed for typed in test.subjects if typed not in named]:
        raise UserError(f"{path}: {source.cohort.path} has no labelled subject '{unknown[0]}'.")
    return table.select(test.where, known) & (set(named.values()) or known)


def _share(
    share: float, name: str, pool: list[Inspection], results: Path, earlier: Manifest | None
) -> set[str]:
    kept, used = (
        (earlier.subjects_seen(pool, results, dataset) for dataset in (name, earlier.dataset))
        if earlier
        else (set[str](), set[str]())
    )
    if len(kept) > max(1, round(share * len({found.scan.subject for found in pool}))):
        log.warning("%s: %s keeps its %d subjects, who are more than its share.", results, name, len(kept))
    return set_aside_again([found.scan for found in pool], share, kept, used)


def _require_unspent(scans: list[Inspection], results: Path, earlier: Manifest) -> None:
    for dataset in sorted({entry.dataset for entry in earlier.scans.values()} - {earlier.dataset}):
        if spent := sorted(earlier.subjects_seen(scans, results, dataset)):
            raise UserError(
                f"{results}: its test set {dataset} holds {', '.join(spent[:8])}{', …' * (len(spent) > 8)}, "
                "whom this study would train on. Keep them in that test set, or choose a new folder."
            )


def _tested(
    source: CheckedCohort,
    channels: dict[str, bool],
    study: Study,
    subjects: set[str],
    prefix: str = "",
    mapping: tuple[tuple[int, int], ...] = (),
) -> dict[str, dict[str, Inspection]]:
    """A model of several channels is tested on such cases, and any other on every contrast."""
    trained = {spelling(contrast): contrast for contrast in channels}
    present = {spelling(scan.contrast) for scan in source.cohort.scans}
    tested: dict[str, dict[str, Inspection]] = {contrast: {} for contrast in channels}
    for contrast, is_stacked in channels.items():
        if is_stacked and prefix and not set(spelling(contrast).split("+")) <= present:
            log.warning(
                "%s: lacks a channel of %s, so does not test that model.", source.cohort.path, contrast
            )
            continue
        by_scan = {
            found.scan: found for found in (source.cases(contrast) if is_stacked else source.labelled())
        }
        wanted = set(map(spelling, (contrast, *study.test_contrasts)))
        for name, scan in name_scans(by_scan, prefix).items():
            if scan.subject in subjects and (spelling(scan.contrast) in wanted or not study.test_contrasts):
                own = replace(
                    scan, contrast=trained.get(spelling(scan.contrast), scan.contrast), mapping=mapping
                )
                tested[contrast][name] = replace(by_scan[scan], scan=own)
    return tested

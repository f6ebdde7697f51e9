"""One dataset of a probe file: its inputs, checked, and brought onto the visits that all of them have."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from palettelab.data.case_names import doubt_about_visits
from palettelab.data.cohort import Scan
from palettelab.data.layouts import read_cohort
from palettelab.data.participants import Participants
from palettelab.files import UserError, suggest
from palettelab.files.tables import pair_subjects, spelling
from palettelab.probe.config import DatasetSettings
from palettelab.probe.extract import Extraction
from palettelab.probe.features import Features, LeftOut, Visit
from palettelab.probe.guards import refuse_values
from palettelab.probe.preprocess.settings import Preprocessing
from palettelab.probe.protocol import Protocol, Target
from palettelab.probe.results import Dataset, FeatureSet, digest, pack
from palettelab.probe.tables import read_features
from palettelab.probe.targets import read_participants
from palettelab.report.wording import count, listed

SCANS = "the scans"


class Source:
    """Making one finds every mistake that can be found before extraction, and writes nothing."""

    def __init__(self, file: Path, name: str, settings: DatasetSettings, protocol: Protocol, cache: Path):
        self.file, self.name, self.settings, self.protocol = file, name, settings, protocol
        if settings.participants:
            table, key = settings.participants.table, settings.participants.subject
        else:
            assert settings.cohort
            table, key = Participants.of(settings.cohort).path, None
        self.people = read_participants(table, key, settings.targets, settings.group_by)
        self.inputs = [file, table, *(path for ready in settings.features.values() for path in ready.table)]
        self.tables = {
            name: self._respelled(
                read_features(ready, settings.targets, self.people.described),
                ready.freesurfer or ready.table[0],
            )
            for name, ready in settings.features.items()
        }
        self.extraction: Extraction | None = None
        self.encoders: dict[str, tuple[str, str]] = {}
        self._listed: dict[str, Features] = {}
        self._scanned: list[Visit] = []
        scans = (
            _read_scans(settings.cohort, settings.contrast) if settings.cohort and settings.encoders else []
        )
        if settings.cohort and scans:
            visits = [Visit.typed(scan.subject, scan.visit or "") for scan in scans]
            self._listed[SCANS] = self._respelled(
                Features(visits, [], np.empty((len(scans), 0))), settings.cohort
            )
        self.visits, sets, _ = self._common(self.tables | self._listed)
        self.targets = self.people.problems(self.visits, protocol)[0]
        for name in self.tables:
            self._guarded(name, sets[name], self.targets)
        if scans:
            self._plan_extraction(scans, cache)
        self.reference = self._reference()

    @property
    def names(self) -> list[str]:
        return [*self.tables, *self.encoders]

    def gather(self) -> tuple[Dataset, dict[str, bytes]]:
        """Once extraction has ended. Also returns the content of the files that the dataset names."""
        extracted = {name: self._extracted(*pair) for name, pair in self.encoders.items()}
        visits, aligned, left_out = self._common(self._listed | self.tables | extracted)
        targets, lacking = self.people.problems(visits, self.protocol)
        sets, files, sheets = [], {}, {}
        for name in self.names:
            features, stack = aligned[name], {}
            if name in self.tables:
                features = self._guarded(name, features, targets)
                left_out += [LeftOut("column", column, name, why) for column, why in features.dropped.items()]
            elif self.extraction and (made := self.extraction.variants(self.encoders[name][1])):
                variants = [self._extracted(*self.encoders[name], k) for k in range(made)]
                stack["variants"] = np.array([one.rows(visits) for one in variants], np.float32)
            values = features.values.astype(np.float32)
            content = pack(values=values, **stack)
            files[file := f"features/{digest(content)}.safetensors"] = content
            described = values.shape[1], features.columns, int(np.isnan(values).sum())
            sets.append(
                FeatureSet(name, file, digest(values.tobytes()), *described, *self.encoders.get(name, ()))
            )
        for preprocessing in self.extraction.preprocessings if self.extraction else ():
            if self.extraction and (picture := self.extraction.sheet(preprocessing)):
                sheets[preprocessing] = f"features/{digest(picture)}.png"
                files[sheets[preprocessing]] = picture
        dataset = Dataset(
            self.name,
            [visit.subject for visit in visits],
            [visit.session for visit in visits],
            sets,
            self.reference,
            targets,
            self.people.groups.name if self.people.groups else "",
            left_out + lacking,
            sheets,
            self.extraction.describe() if self.extraction else [],
            self._cautions(visits) + _twins(visits, aligned),
        )
        return dataset, files

    def _respelled(self, features: Features, path: Path) -> Features:
        """With the participants table's name for each subject."""
        same = pair_subjects(
            (visit.subject for visit in [*features.visits, *features.absent]), self.people.subjects
        )
        if not same.keys() & {visit.subject for visit in features.visits}:
            own = f"such as '{features.visits[0].subject}'" if features.visits else "with all of its files"
            raise UserError(
                f"{path}: no subject, {own}, is in {self.people.path.name}, "
                f"which has names such as '{self.people.subjects[0]}'."
            )
        visits = [Visit(same.get(who, who), when) for who, when in features.visits]
        absent = {Visit(same.get(who, who), when): why for (who, when), why in features.absent.items()}
        return replace(features, visits=visits, absent=absent)

    def _common(self, sets: Mapping[str, Features]) -> tuple[list[Visit], dict[str, Features], list[LeftOut]]:
        """Every set is scored on the same visits, or their scores could not be compared."""
        sessions = {name: features.sessions() for name, features in sets.items()}
        reasons = {name: features.reasons() for name, features in sets.items()}
        people, groups, visits, left_out = set(self.people.subjects), self.people.groups, [], []
        for subject in sorted(people.union(*sessions.values()), key=spelling):
            own = {name: found.get(subject, set()) for name, found in sessions.items()}
            dated = [found - {""} for found in own.values() if found - {""}]
            shared = set.intersection(*dated) if dated else {""}
            if subject not in people:
                left_out.append(LeftOut("subject", subject, self.people.path.name, "no row"))
            elif lacking := next((name for name, found in own.items() if not found), None):
                reason = reasons[lacking].get(subject, "no scan" if lacking == SCANS else "no row")
                left_out.append(LeftOut("subject", subject, lacking, reason))
            elif groups and groups.of(Visit(subject)) is None:
                left_out.append(LeftOut("subject", subject, groups.name, "no value"))
            elif not shared:
                left_out.append(LeftOut("subject", subject, "features", "no session that all sets have"))
            else:
                visits += [Visit(subject, session) for session in sorted(shared)]
                for session in sorted(set().union(*dated) - shared):
                    left_out.append(
                        LeftOut("session", str(Visit(subject, session)), "features", "not in every set")
                    )
        if not visits:
            first = min(left_out, key=lambda one: one.reason in ("no row", "no scan"))
            raise UserError(
                f"{self.file}: no subject has every set of features. "
                f"For {first.name}, {first.source}: {first.reason.rstrip('.')}."
            )
        aligned = {name: replace(one, visits=visits, values=one.rows(visits)) for name, one in sets.items()}
        return visits, aligned, left_out

    def _guarded(self, name: str, features: Features, targets: Sequence[Target]) -> Features:
        features = features.without(refuse_values(features, targets))
        if not features.columns:
            dropped = listed(f"{column} ({why})" for column, why in features.dropped.items())
            raise UserError(f"{self.file}: '{name}' has no column of features. Left out: {dropped or 'all'}.")
        return features

    def _plan_extraction(self, scans: Sequence[Scan], cache: Path) -> None:
        settings, wanted = self.settings, {visit.subject for visit in self.visits}
        listed_as = zip(scans, self._listed[SCANS].visits, strict=True)
        chosen = [(scan, visit) for scan, visit in listed_as if visit.subject in wanted]
        self._scanned = [visit for _, visit in chosen]
        ways = settings.preprocessing or {Preprocessing().name: Preprocessing()}
        self.extraction = Extraction(
            [scan for scan, _ in chosen], settings.encoders, ways, cache, settings.variants
        )
        encoders = [encoder for encoder, _ in self.extraction.pairs]
        for encoder, way in self.extraction.pairs:
            name = f"{encoder} ({way})" if encoders.count(encoder) > 1 else encoder
            if spelling(name) in map(spelling, self.names):
                raise UserError(f"{self.file}: two sets of features are called '{name}'. Rename one.")
            self.encoders[name] = encoder, way

    def _extracted(self, encoder: str, preprocessing: str, variant: int | None = None) -> Features:
        assert self.extraction
        values = self.extraction.features(encoder, preprocessing, variant)
        absent = {
            self._scanned[at]: why for at, why in self.extraction.missing(encoder, preprocessing).items()
        }
        return Features(self._scanned, [], np.where(np.isfinite(values), values, np.nan), absent=absent)

    def _reference(self) -> str:
        """An encoder's name stands for its first preprocessing."""
        names = {encoder: name for name, (encoder, _) in reversed(self.encoders.items())}
        names |= {name: name for name in self.names}
        asked = self.settings.reference or self.names[0]
        for name, meant in names.items():
            if spelling(name) == spelling(asked):
                return meant
        raise UserError(f"{self.file}: reference: there are no features '{asked}'. {suggest(asked, names)}")

    def _cautions(self, visits: Sequence[Visit]) -> list[str]:
        subjects = {visit.subject for visit in visits}
        cautions = [] if self.people.groups else doubt_about_visits(subjects)
        for encoder in self.settings.encoders:
            if self.extraction and (seen := pair_subjects(self.extraction.seen(encoder), subjects)):
                cautions.append(
                    f"{encoder} was trained on {count(len(seen), 'subject')} named like those probed. If "
                    "they are the same people, its scores may not hold for scans that it has not seen."
                )
        return cautions


def _twins(visits: Sequence[Visit], sets: Mapping[str, Features]) -> list[str]:
    """One scan under two names could be trained on and tested. With few columns, equal rows are chance."""
    owners = defaultdict(set)
    for name, features in sets.items():
        for visit, row in zip(visits, features.values, strict=True):
            if len(np.unique(row)) > 9:
                owners[name, row.tobytes()].add(visit.subject)
    twins = [" = ".join(sorted(subjects)) for subjects in owners.values() if len(subjects) > 1]
    advice = "If they are one person, give them one name, or the scores are too high."
    return [f"Some subjects have the same features: {listed(twins)}. {advice}"] if twins else []


def _read_scans(path: Path, contrast: str | None) -> list[Scan]:
    cohort = read_cohort(path)
    contrasts = sorted({scan.contrast for scan in cohort.scans})
    if cohort.problems or not contrasts:
        raise UserError(cohort.problems[0] if cohort.problems else f"{path}: there are no scans.")
    if not contrast and len(contrasts) > 1 and "T1w" not in contrasts:
        raise UserError(f"{path}: name the `contrast` to probe, one of {', '.join(contrasts)}.")
    return cohort.only([contrast or ("T1w" if "T1w" in contrasts else contrasts[0])]).scans

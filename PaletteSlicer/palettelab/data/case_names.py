"""What the names of folders and files say about a scan: whose it is, of which visit and in which contrast."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from palettelab.files.tables import person, spelling


def _word(pattern: str, before_digits: bool = False) -> re.Pattern[str]:
    end = r"(?![^\W\d_])" if before_digits else r"(?![^\W_])"
    return re.compile(rf"(?<![^\W_])(?:{pattern}){end}", re.I)


# BraTS-GLI-00008-001 (2023 on), Brats18_CBICA_AAB_1 (to 2019), BraTS20_Training_001, BraTS2021_00495
BRATS = _word(
    r"(BraTS(?:-[a-z]+)+-\d{5})-(\d{3})|(BraTS1\d_[a-z\d]+_[a-z\d]+)_(\d+)"
    r"|(BraTS20_[a-z]+_\d{3}|BraTS2021_\d{5})()"
)
_BIDS_SUBJECT = _word(r"sub-([^\W_]+)")
_VISIT = _word(
    r"ses-[^\W_]+|(?:ses|session|visit|tp|time-?point|frame|run|day|week|month|year)[_ -]?\d+"
    r"|baseline|follow[_ -]?up\d*|(?:19|20)\d\d-\d\d-\d\d"
    # Alone, these could be subjects. OASIS has MR1 and MR_d0129, and ADNI has bl and m12.
    r"|(?<=\d[_ -])(?:v\d+|mri?\d|mr_d\d{4}|bl|fu\d?|m(?:0[36]|12|18|24|36|48|60|72|84|96)"
    r"|(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)"
)
_CONTRAST = _word(
    r"(?:acq|ce)-[^\W_]+(?=_)|(?:t1(?:w|n|c|ce|gd)?|t2(?:w|f|star|starw|spir)?|pdw?|flair|stir|mp2?rage|dwi|adc"
    r"|swi|tof|dce|cta?|cbct|pet|suv|mri?)(?:[_ -](?:ce|gd|gad|pre|post))?"
)
_LABELS = _word(r"d?segm?s?|segmentations?|(?:brain_?)?masks?|labels?(?:Tr|Ts)?|gt|roi|lesions?$", True)
_IMAGES = _word(r"images?(?:Tr|Ts)?|imgs?|imaging|scans?|volumes?", True)
_LABEL_FOLDERS = re.compile(
    r"labels?_?(tr|ts)?|masks?|segs?|segmentations?|annotations?|gt|ground.?truth", re.I
)
_IMAGE_FOLDERS = re.compile(r"images?_?(tr|ts)?|imgs?|scans?|volumes?", re.I)
_GROUPS = re.compile(r"train(ing)?|val(idation)?|test(ing)?|anat|data|raw|nifti|dicom", re.I)
_SITES = re.compile(r"(site|cent(er|re)|hospital|scanner|cohort|batch|fold)[_ -]?\d+", re.I)


def brats_case(name: str) -> tuple[str, str] | None:
    """The patient and the visit, which is empty in the years that had none."""
    found = BRATS.search(name)
    return (found[found.lastindex - 1], found[found.lastindex]) if found and found.lastindex else None


def patient_of(case: str) -> str:
    """The name that a patient's cases share, where they are named as in BraTS or BIDS."""
    if brats := brats_case(case):
        return brats[0]
    return found[0] if (found := _BIDS_SUBJECT.search(case)) else case


def split_visit(name: str) -> tuple[str, str]:
    """The subject and the visit of a name such as `p01_visit2`. In `run_7`, the number is the subject's."""
    if brats := BRATS.fullmatch(name) and brats_case(name):
        return brats
    subject = _without(name, _VISIT)
    return (subject, " ".join(_VISIT.findall(name))) if re.search(r"\d", subject) else (name, "")


def doubt_about_visits(subjects: Iterable[str]) -> list[str]:
    """A warning about subjects like `p01_1` and `p01_2`, unless they are so many that `p01` is a site."""
    stems = defaultdict(list)
    for subject in sorted(set(subjects)):
        stems[re.sub(r"(?<=\d)[_ .-][^\W_]+$", "", spelling(subject))].append(subject)
    alike = max(stems.values(), key=len, default=[])
    if not 1 < len(alike) <= len(stems):
        return []
    return [
        f"{alike[0]} and {alike[1]} count as two subjects. If they are one person's, list both under one "
        "subject, or that person is trained on and tested, and the scores are too high."
    ]


def visit_of(names: Sequence[str]) -> str | None:
    """By the names of a scan's nearest folders and its own."""
    text = " ".join(names)
    if sessions := re.findall(r"(?<![^\W_])ses-[^\W_]+", text):
        return sessions[-1]
    return brats[1] if (brats := brats_case(names[-1])) else None


def holds_labels(folder: str) -> bool | None:
    """Whether a folder's name says labels or images; None if neither."""
    return True if _LABEL_FOLDERS.fullmatch(folder) else False if _IMAGE_FOLDERS.fullmatch(folder) else None


def names_labels(stem: str) -> bool:
    return bool(_LABELS.search(stem))


@dataclass(frozen=True)
class CaseName:
    """`key` is what a subject's scans and labels share, and `rest` the words that were not understood."""

    subject: str
    key: tuple[str, ...]
    visit: frozenset[str]
    contrast: str
    rest: tuple[str, ...]


def understand(names: Sequence[str]) -> CaseName:
    """`names` are the folders below the cohort's, and then the file's stem.

    The subject is the first name with a digit, up to its last number, or else the first name.
    """
    contrasts = (_CONTRAST.findall(_VISIT.sub("/", BRATS.sub("", name))) for name in reversed(names))
    contrast = "-".join(next(filter(None, contrasts), []))
    if brats := next(filter(None, map(brats_case, names)), None):
        return CaseName(brats[0], _key(brats[0]), frozenset(brats[1:]), contrast, ())
    cores = [_without(name, _VISIT, _CONTRAST, _LABELS) for name in names if holds_labels(name) is None]
    # In `p01_FLAIR_v2`, the visit follows a number only once the contrast is gone.
    visit = frozenset("".join(_key(found)) for name in (*names, *cores) for found in _VISIT.findall(name))
    cores = [_without(core, _VISIT) for core in cores]
    cores = [core for core in cores if _key(core)]
    groups = [core for core in cores if _GROUPS.fullmatch(core)]
    groups += [core for core in cores[:-1] if _SITES.fullmatch(core)]
    cores = [core for core in cores if core not in groups] or [_without(names[-1], _CONTRAST, _LABELS)]
    first = next((core for core in cores if re.search(r"\d", core)), cores[0])
    if bids := _BIDS_SUBJECT.search(" ".join(cores)):
        subject = bids[1]
    else:
        subject = found[0] if (found := re.match(r".*\d[^\W_]*", first)) else first
    key = _key(subject)
    rest = [word for core in (*groups, *cores) for word in _key(core) if word not in key]
    return CaseName(subject, key, visit, contrast, tuple(dict.fromkeys(rest)))


def _without(name: str, *patterns: re.Pattern[str]) -> str:
    for pattern in patterns:
        name = pattern.sub("\0", name)
    return re.sub(r"[_ .-]?\0", "", name).strip("_ .-")


def _key(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", _IMAGES.sub("", person(spelling(name)))))

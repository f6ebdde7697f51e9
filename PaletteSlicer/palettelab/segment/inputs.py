"""The cases that files or cohorts give to a model."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from palettelab.data.channels import channel_names, require_order, stack_channels
from palettelab.data.cohort import Scan, name_scans
from palettelab.data.layouts import read_cohort
from palettelab.files import UserError, require_file
from palettelab.files.channel_names import require_in_order
from palettelab.files.documents import image_stem
from palettelab.segment.model import ModelCard

_LISTINGS = (".csv", ".tsv", ".txt", ".json")


def cases_to_segment(inputs: Sequence[Path], card: ModelCard, contrasts: Sequence[str]) -> dict[str, Scan]:
    """Each case under its image's name or, where a cohort's images share names, its subject and contrast."""
    cohorts = [path for path in inputs if path.is_dir() or path.suffix.lower() in _LISTINGS]
    images = [path for path in dict.fromkeys(inputs) if path not in cohorts]
    if contrasts and not cohorts:
        raise UserError(f"{inputs[0]}: is an image, and --contrast chooses among the scans of a cohort.")
    named: list[tuple[str, Scan]] = []
    for cohort in cohorts:
        scans = _of_cohort(cohort, card, contrasts)
        stems = Counter(image_stem(scan.image).casefold() for scan in scans)
        named += (
            name_scans(scans).items()
            if len(stems) < len(scans)
            else ((image_stem(s.image), s) for s in scans)
        )
    if images and card.plan.channels > 1:
        require_in_order(images, card.channels)
        named.append((image_stem(images[0]), Scan("", card.contrast, images[0], None, tuple(images[1:]))))
    else:
        named += [(image_stem(image), Scan("", "", image, None)) for image in images]
    first: dict[str, Scan] = {}
    for name, case in named:
        for path in (case.image, *case.channels):
            require_file(path)
        if (other := first.setdefault(name.casefold(), case)).image != case.image:
            raise UserError(
                f"{case.image}: has the same name as {other.image}. Predict them into separate folders."
            )
    return dict(named)


def _of_cohort(path: Path, card: ModelCard, contrasts: Sequence[str]) -> list[Scan]:
    cohort = read_cohort(path)
    if cohort.problems or not cohort.scans:
        raise UserError(cohort.problems[0] if cohort.problems else f"{path}: no scans were found.")
    if card.plan.channels == 1:
        return (cohort.only(contrasts) if contrasts else cohort).scans
    names = channel_names(cohort, "+".join(contrasts or card.channels))
    require_order(names, card.channels, path)
    return stack_channels(cohort, names)

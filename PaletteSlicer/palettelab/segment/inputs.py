"""The cases that files or cohorts give to a model."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from palettelab.data.channels import channel_names, require_order, stack_channels
from palettelab.data.cohort import Scan, name_scans
from palettelab.data.layouts import read_cohort
from palettelab.data.volume import count_volumes
from palettelab.files import UserError
from palettelab.files.channel_names import require_in_order
from palettelab.files.images import image_stem, is_image, require_image, split_volume, volume_path
from palettelab.segment.model import ModelCard

_LISTINGS = (".csv", ".tsv", ".txt", ".json")


def cases_to_segment(inputs: Sequence[Path], card: ModelCard, contrasts: Sequence[str]) -> dict[str, Scan]:
    """Each case under its image's name or, where a cohort's images share names, its subject and contrast."""
    cohorts = [path for path in inputs if _is_cohort(path)]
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
    if card.plan.channels > 1 and any(map(_has_volumes, images)):
        named += [(image_stem(image), _as_channels(image, card)) for image in images]
    elif images and card.plan.channels > 1:
        require_in_order(images, card.channels)
        named.append((image_stem(images[0]), Scan("", card.contrast, images[0], None, tuple(images[1:]))))
    else:
        named += [(image_stem(image), Scan("", "", image, None)) for image in images]
    first: dict[str, Scan] = {}
    for name, case in named:
        for path in (case.image, *case.channels):
            require_image(path)
        if (other := first.setdefault(name.casefold(), case)).image != case.image:
            raise UserError(
                f"{case.image}: has the same name as {other.image}. Predict them into separate folders."
            )
    return dict(named)


def _is_cohort(path: Path) -> bool:
    return not is_image(path) and (path.is_dir() or path.suffix.lower() in _LISTINGS)


def _has_volumes(image: Path) -> bool:
    return split_volume(image)[1] is None and count_volumes(image) > 1


def _as_channels(image: Path, card: ModelCard) -> Scan:
    """A 4-D file is one case if it has a volume for each channel."""
    if (count := count_volumes(image) if _has_volumes(image) else 1) != card.plan.channels:
        raise UserError(
            f"{image}: the model takes {', '.join(card.channels)}, and this file's volumes number {count}. "
            "Give one case's channels in that order, and a volume of a 4-D file as FILE@0, FILE@1 and so on."
        )
    first, *others = (volume_path(image, index) for index in range(count))
    return Scan("", card.contrast, first, None, tuple(others))


def _of_cohort(path: Path, card: ModelCard, contrasts: Sequence[str]) -> list[Scan]:
    cohort = read_cohort(path)
    if cohort.problems or not cohort.scans:
        raise UserError(cohort.problems[0] if cohort.problems else f"{path}: no scans were found.")
    if card.plan.channels == 1:
        return (cohort.only(contrasts) if contrasts else cohort).scans
    names = channel_names(cohort, "+".join(contrasts or card.channels))
    require_order(names, card.channels, path)
    return stack_channels(cohort, names)

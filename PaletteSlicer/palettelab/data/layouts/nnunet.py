"""nnU-Net raw folders. Each case is a subject, and each channel a contrast."""

from pathlib import Path

from palettelab.data.cohort import Cohort, Scan
from palettelab.files import UserError
from palettelab.files.documents import read_json


def read_nnunet(root: Path) -> Cohort:
    description = root / "dataset.json"
    dataset = read_json(description)
    try:
        channels = {int(index): str(name) for index, name in dataset["channel_names"].items()}
        labels, ending = dict(dataset["labels"]), str(dataset["file_ending"])
    except (KeyError, ValueError, TypeError, AttributeError):
        raise UserError(
            f"{description}: needs channel_names, labels and file_ending, as in nnU-Net v2."
        ) from None
    members = {name: value if isinstance(value, list) else [value] for name, value in labels.items()}
    if not all(values and all(str(value).isdigit() for value in values) for values in members.values()):
        raise UserError(f"{description}: each label must be a number, or a list of numbers for a region.")
    regions = {name: tuple(map(int, values)) for name, values in members.items() if any(map(int, values))}
    ignored = regions.pop("ignore", None)
    if len(set(channels.values())) < len(channels):
        channels = {index: f"{name}-{index}" for index, name in channels.items()}

    cohort = Cohort(
        root,
        label_names={values[0]: name for name, values in regions.items() if len(values) == 1},
        regions=regions if any(len(values) > 1 for values in regions.values()) else {},
        ignore=ignored[0] if ignored else None,
    )
    cases = {path.name.removesuffix(ending) for path in root.glob(f"labelsTr/[!.]*{ending}")}
    for path in sorted(root.glob(f"imagesTr/[!.]*{ending}")):
        case, _, channel = path.name.removesuffix(ending).rpartition("_")
        if not channel.isdigit() or int(channel) not in channels:
            cohort.problems.append(f"{path}: the name does not end in a channel of dataset.json, like _0000.")
            continue
        label_file = root / "labelsTr" / f"{case}{ending}"
        cohort.scans.append(Scan(case, channels[int(channel)], path, label_file))
    for case in sorted(cases - {scan.subject for scan in cohort.scans}):
        cohort.problems.append(
            f"{root / 'labelsTr' / (case + ending)}: imagesTr has no image for these labels."
        )
    return cohort

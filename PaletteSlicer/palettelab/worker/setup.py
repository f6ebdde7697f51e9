"""The Backend section's commands: what this Python computes on, and the demo's simulated data."""

from collections.abc import Iterator
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.atomic import is_vacant, staged_files
from palettelab.files.progress import Progress
from palettelab.tensors.device import choose_device, describe_device
from palettelab.worker.reporting import Message, reporting


def device(request: Message) -> Iterator[Message]:
    """Its cautions say why a GPU was passed over."""
    return reporting(lambda progress: {"device": describe_device(choose_device())})


def demo(request: Message) -> Iterator[Message]:
    """Simulate the first `subjects` of the demo's cohort into a new `folder`, and list their scans."""

    def simulate(progress: Progress) -> Message:
        from palettelab.demo.simulate import LABEL_NAMES, simulate_cohort

        if not is_vacant(folder := Path(request["folder"])):
            raise UserError(f"{folder}: already exists. Use it as it is, or choose another place.")
        with staged_files(folder) as stage:
            scans = simulate_cohort(stage, request["subjects"], progress)
        return {
            "scans": [
                {
                    "contrast": scan.contrast,
                    "image": str(folder / scan.image.relative_to(stage)),
                    "labels": scan.labels and str(folder / scan.labels.relative_to(stage)),
                }
                for scan in scans
            ],
            "label_names": LABEL_NAMES,
        }

    return reporting(simulate)

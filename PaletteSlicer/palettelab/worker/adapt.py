"""The Segment tab's "Adapt to my scans"."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.atomic import is_vacant
from palettelab.files.progress import Progress
from palettelab.review.adapted import ARMS, MODEL
from palettelab.worker.reporting import Message, reporting


def adapt(request: Message) -> Iterator[Message]:
    """Adapt `model` to `scans` and segment them with both, all in `folder`. The reply has a `verdict`."""
    return reporting(partial(_adapt, request))


def _adapt(request: Message, progress: Progress) -> Message:
    from palettelab.adapt import adapt
    from palettelab.segment.predict import predict
    from palettelab.study.manifest import models_of

    scans, folder = Path(request["scans"]), Path(request["folder"])
    contrast, device = request["contrast"] or None, request["device"]
    if folder.resolve().is_relative_to(scans.resolve()):
        raise UserError(f"{folder}: here the results would be taken for scans. Choose a folder elsewhere.")
    if not is_vacant(folder) and not (folder / MODEL).is_dir():
        raise UserError(f"{folder}: already holds files. Choose an empty or new folder.")
    source, *others = models_of(Path(request["model"]), request["arm"], request["trained_on"])
    adapted = adapt(source, scans, folder / MODEL, contrast=contrast, device=device, progress=progress)
    for arm, model in zip(ARMS, (source, folder / MODEL), strict=True):
        report = partial(_as_task, progress, f"Segmenting with the {arm} model")
        report("", 0)
        contrasts = [contrast] if contrast else []
        predict(model, [scans], folder / arm, contrasts=contrasts, device=device, progress=report)
    assert adapted.card.adaptation
    note = [f"The original is the first of the arm's {1 + len(others)} models."] if others else []
    return {"verdict": " ".join([adapted.card.adaptation.verdict, *note])}


def _as_task(progress: Progress, title: str, task: str, done: float) -> None:
    progress(title, done)

"""Features from scans: preprocessed and extracted once, as the runner's tasks, and then read from a cache."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from palettelab.data.cohort import Scan
from palettelab.files import UserError, suggest
from palettelab.probe.encoders.choice import HUB, EncoderChoice
from palettelab.probe.preprocess.brain import Brain
from palettelab.probe.preprocess.items import Item, Preprocess, plan_items
from palettelab.probe.preprocess.settings import Preprocessing
from palettelab.probe.preprocess.template import read_template
from palettelab.report.wording import count
from palettelab.runs import run_key
from palettelab.runs.tasks import Stages, Task

FEWEST_SCANS, MOST_TASKS = 10, 100  # in a task, which pays for loading its network; for one pair


class Extraction:
    """`pairs` are the names of each encoder with each preprocessing that it is run on.

    A scan that cannot be read or preprocessed has a row of NaN, and `missing` says why.
    """

    def __init__(
        self,
        scans: Sequence[Scan],
        encoders: Mapping[str, EncoderChoice],
        preprocessings: Mapping[str, Preprocessing],
        cache: Path,
        variants: int = 0,
    ) -> None:
        from palettelab.probe.encoders.encoder import Encoder

        self._preprocessings, self._variants, cache = dict(preprocessings), variants, cache.absolute()
        self.pairs = [(name, p) for name, one in encoders.items() for p in _suited(name, one, preprocessings)]
        used = {name: one for name, one in preprocessings.items() if any(p == name for _, p in self.pairs)}
        _require_packages(list(encoders.values()), list(used.values()))
        for settings in used.values():
            if settings.template or settings.template_mask:
                read_template(settings.template, settings.template_mask)
        self._encoders = {name: Encoder.of(one, cache / "features") for name, one in encoders.items()}
        self._items = {name: plan_items(scans, one, cache / "scans") for name, one in used.items()}
        for name, items in self._items.items():
            if not any(item.key for item in items):
                raise UserError(f"No scan can be used for '{name}'. {items[0].reason if items else ''}")

    @property
    def preprocessings(self) -> list[str]:
        """Those that an encoder is run on."""
        return list(self._items)

    def variants(self, preprocessing: str) -> int:
        """A grey-matter map has no contrast to vary."""
        return 0 if self._preprocessings[preprocessing].gives_grey_matter else self._variants

    def stages(self, on_slurm: bool = False) -> Stages:
        """Preprocessing, and then extraction, of what is not cached. A scan that failed is tried again.

        On Slurm the built-in steps ask for no GPU. Here they are shared out like any other task.
        """
        from palettelab.probe.encoders.encoder import Encode

        first, second, planned, needed = [], [], set[Path](), set[str]()
        for name, preprocessing in self.pairs:
            encoder, variants = self._encoders[name], (None, *range(self.variants(preprocessing)))
            left = []
            for item in self._items[preprocessing]:
                files = {encoder.file(item, variant) for variant in variants} - planned
                if item.key and not all(map(Path.is_file, files)):
                    planned |= files
                    left.append(item)
            needed.update(item.key for item in left if not item.is_ready)
            for title, part in _parts(left):
                key = run_key(encoder=encoder.folder.name, scans=[item.key for item in part], n=len(variants))
                second.append(
                    Task(key, f"{name} on {preprocessing}, {title}", Encode(encoder, part, variants))
                )
        for name, items in self._items.items():
            settings = self._preprocessings[name]
            left = list({item.key: item for item in items if item.key in needed}.values())
            needed -= {item.key for item in left}
            for title, part in _parts(left, 1 if settings.command else FEWEST_SCANS):
                key, light = run_key(scans=[item.key for item in part]), on_slurm and not settings.command
                first.append(
                    Task(key, f"Preprocessing {name}, {title}", Preprocess(settings, part), light=light)
                )
        return [stage for stage in (first, second) if stage]

    def missing(self, encoder: str, preprocessing: str) -> dict[int, str]:
        """The place of each scan that has no features, with the reason."""
        found, reasons = self._encoders[encoder], {}
        for place, item in enumerate(self._items[preprocessing]):
            if not all(found.file(item, k).is_file() for k in (None, *range(self.variants(preprocessing)))):
                failure = found.failure_file(item)
                reasons[place] = item.failure or (failure.read_text("utf-8") if failure.is_file() else "")
        return {place: reason for place, reason in reasons.items() if reason}

    def features(self, encoder: str, preprocessing: str, variant: int | None = None) -> np.ndarray:
        """[scans, features]. Variant k of every scan is drawn with seed k, as one new contrast for all."""
        found, items = self._encoders[encoder], self._items[preprocessing]
        missing, table = self.missing(encoder, preprocessing), None
        for place, item in enumerate(items):
            if place in missing:
                continue
            if not (path := found.file(item, variant)).is_file():
                raise UserError(f"{item.image}: extraction by {encoder} on {preprocessing} did not finish.")
            try:
                row = np.load(path)
            except (ValueError, EOFError):
                raise UserError(f"{path}: this cached file is damaged. Delete it, and run again.") from None
            if table is None:
                table = np.full((len(items), len(row)), np.nan, np.float32)
            table[place] = row
        if table is None:
            raise UserError(f"No scan has features of {encoder} on {preprocessing}. {missing[0]}")
        return table

    def seen(self, encoder: str) -> tuple[str, ...]:
        """The subjects that a model from here was trained on."""
        return self._encoders[encoder].subjects

    def sheet(self, preprocessing: str) -> bytes | None:
        """A PNG of the scans that fit the template worst and of others spread over the cohort.

        None if no preprocessed scan is at hand any more.
        """
        from palettelab.probe.preprocess.sheet import MOST_SCANS, draw_sheet

        settings = self._preprocessings[preprocessing]
        ready = [item for item in self._items[preprocessing] if item.is_ready]
        aligned = settings.is_built_in and settings.registration

        worst = sorted(ready, key=lambda item: item.fit)[: MOST_SCANS // 3 * settings.uses_template]
        rest = [item for item in ready if item not in worst]
        places = np.linspace(0, len(rest) - 1, min(len(rest), MOST_SCANS - aligned - len(worst)))

        def brains() -> Iterator[tuple[str, Brain]]:
            if aligned:
                template = read_template(settings.template, settings.template_mask)
                yield "Template", Brain(template.image, template.mask)
            for item in (*worst, *(rest[round(place)] for place in places)):
                with suppress(UserError):  # `missing` names it
                    yield item.scan.subject, item.load()

        return draw_sheet(brains()) if ready else None

    def describe(self) -> list[str]:
        """Sentences for a methods text."""
        sentences = [
            f"Preprocessing '{name}': {self._preprocessings[name].describe()}." for name in self._items
        ]
        sentences += [f"Encoder '{name}': {encoder.describe()}." for name, encoder in self._encoders.items()]
        if any(map(self.variants, self._items)):
            sentences.append(
                f"Each preprocessed scan was also encoded in {count(self._variants, 'PALETTE variant')}, "
                "made without labels, with the same seeds for all."
            )
        return sentences


def _suited(name: str, encoder: EncoderChoice, preprocessings: Mapping[str, Preprocessing]) -> list[str]:
    """AnatCL takes grey-matter maps alone. The others take them only when told to."""
    for wanted in encoder.preprocessing:
        if wanted not in preprocessings:
            raise UserError(
                f"Encoder '{name}': there is no preprocessing '{wanted}'. {suggest(wanted, preprocessings)}"
            )
    suited = [p for p, one in preprocessings.items() if one.gives_grey_matter == encoder.takes_grey_matter]
    chosen = list(dict.fromkeys(encoder.preprocessing)) or suited
    if encoder.takes_grey_matter and not (chosen and set(chosen) <= set(suited)):
        raise UserError(
            f"Encoder '{name}': takes only CAT12's maps. Give it a preprocessing with `read: cat12`."
        )
    if not chosen:
        raise UserError(f"Encoder '{name}': takes scans, and no preprocessing gives them.")
    return chosen


def _require_packages(encoders: Sequence[EncoderChoice], preprocessings: Sequence[Preprocessing]) -> None:
    needs = {
        "monai": any(one.checkpoint for one in encoders),
        "einops": any(one.encoder in ("brainiac", "swinbrain") for one in encoders),
        "huggingface_hub": any(place.startswith(HUB) for one in encoders for place in one.checkpoint),
        "nilearn": any(one.uses_template and not one.template for one in preprocessings),
    }
    if absent := " ".join(name for name, needed in needs.items() if needed and not find_spec(name)):
        raise UserError(f"These encoders and preprocessings need more packages: pip install {absent}")


def _parts(items: Sequence[Item], fewest: int = FEWEST_SCANS) -> Iterator[tuple[str, Sequence[Item]]]:
    size = max(fewest, math.ceil(len(items) / MOST_TASKS))
    for start in range(0, len(items), size):
        part = items[start : start + size]
        yield f"scans {start + 1} to {start + len(part)}" if len(part) > 1 else f"scan {start + 1}", part

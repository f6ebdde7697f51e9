"""Models with random weights, which need no training."""

import torch

from palettelab.data.check import Inspection
from palettelab.data.cohort import Scan
from palettelab.data.targets import Targets
from palettelab.segment.design import Design
from palettelab.segment.model import Model, ModelCard, save_model
from palettelab.segment.networks import make_network
from palettelab.segment.plan import make_plan
from palettelab.segment.state import snapshot


def untrained(
    shape=(16, 16, 16), spacing=(2, 2, 2), labels=(1, 5), regions=None, contrast="T1w", seed=0, **design
):
    """Random weights give a segmentation with detail everywhere."""
    scan = Scan("1", contrast, None, None, (None,) * contrast.count("+"))
    plan = make_plan(
        [Inspection(scan, shape, spacing, list(labels))], Targets({}, regions or {}), Design(**design)
    )
    texts = dict.fromkeys(("key", "palettelab", "recipe", "device"), "untrained")
    numbers = dict.fromkeys(("seed", "steps_done", "seconds"), 0)
    card = ModelCard(
        contrast=contrast,
        subjects=(),
        label_names={1: "=ball"},
        augmentation=(),
        plan=plan,
        **texts,
        **numbers,
    )
    return Model(card, make_network(plan, seed).eval(), torch.device("cpu"))


def stored(folder, **settings):
    model = untrained(**settings)
    save_model(folder, model.card, snapshot(model.network))
    return folder

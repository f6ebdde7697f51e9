"""Adapting to unlabelled scans, on simulated balls whose contrast is inverted."""

import shutil

import pandas as pd
import pytest
import torch

import palettelab as pl
from palettelab.adapt import adapt, methods
from palettelab.files import UserError
from palettelab.segment.design import Design
from palettelab.segment.model import load_model, save_model
from palettelab.segment.predictor import segment
from palettelab.segment.state import snapshot
from palettelab.segment.train import train
from phantoms import phantom, save
from random_models import stored

CPU, SHAPE = torch.device("cpu"), (16, 16, 16)


def scans(root, contrast, numbers):
    for n in numbers:
        image, labels = phantom(n, SHAPE, contrast)
        save(root / f"sub-{n}/anat/sub-{n}_{contrast}.nii.gz", image)
        save(root / f"sub-{n}/anat/sub-{n}_dseg.nii.gz", labels)
    return root


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    train(scans(root / "t1", "T1w", range(4)), root / "model", recipe="none", design=Design(steps=60))
    return root / "model"


@pytest.fixture
def target(tmp_path):
    return scans(tmp_path / "t2", "T2w", range(4, 7))


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def test_an_inverted_contrast_is_learnt_without_its_labels(cli, source, target, tmp_path):
    for labels in target.rglob("*dseg*"):
        labels.write_bytes(b"opening this would fail")
    result = cli("adapt", source, target, "--steps", 120, "-o", tmp_path / "adapted")
    assert result.code == 0 and "no sign of collapse" in result.out

    def dice(model, contrast):
        image, labels = phantom(9, SHAPE, contrast)
        found = segment([load_model(model, CPU)], [pl.read(save(tmp_path / "unseen.nii", image))])
        return pl.score(found.labels.array, labels, (2, 2, 2))[0]["dice"]

    before, after, at_home = dice(source, "T2w"), dice(tmp_path / "adapted", "T2w"), dice(source, "T1w")
    assert before < 0.1 and at_home > 0.7 and after - before > 2 / 3 * (at_home - before)
    assert list(pd.read_csv(tmp_path / "adapted/adaptation.csv")["step"]) == [0, 30, 60, 90, 120]


@pytest.mark.parametrize("method", ["tone-vote", "mp-uda"])
def test_deleting_the_labels_and_being_interrupted_change_nothing(
    source, tmp_path, saving_at_every_step, method
):
    target = scans(tmp_path / "t1", "T1w", range(4, 6))
    whole = adapt(source, target, tmp_path / "whole", method=method, steps=12).card
    assert whole.adaptation.kept == 12 and weights(tmp_path / "whole") != weights(source)
    for labels in target.rglob("*dseg*"):
        labels.unlink()
    steps = []

    def interrupt(stage, done):
        steps.extend([done] * (stage == "Adapting"))
        if stage == "Adapting" and len(steps) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        adapt(source, target, tmp_path / "resumed", method=method, steps=12, progress=interrupt)
    with pytest.raises(UserError, match="is not finished"):
        load_model(tmp_path / "resumed", CPU)
    resumed = adapt(source, target, tmp_path / "resumed", method=method, steps=12, progress=interrupt).card
    assert len(steps) == 12 and weights(tmp_path / "resumed") == weights(tmp_path / "whole")
    assert resumed.adaptation.signs == whole.adaptation.signs


def test_a_collapse_is_noticed_and_the_last_sound_checkpoint_is_kept(cli, source, tmp_path, monkeypatch):
    target, kept = scans(tmp_path / "t1", "T1w", range(4, 6)), {}
    healthy = methods.Teacher.trainer

    def sickening(self, model, this):
        if this.number == 2:
            kept.update(snapshot(model.network))
            model.network.head.bias.data[1] -= 100
        return healthy(self, model, this)

    monkeypatch.setattr(methods.Teacher, "trainer", sickening)
    out = cli("adapt", source, target, "--method", "MP-UDA", "--steps", 8, "-o", tmp_path / "out").out
    assert "the volume of label 1 shrank to 0%. The last sound checkpoint, at step 4, was kept" in out
    torch.testing.assert_close(snapshot(load_model(tmp_path / "out", CPU).network), kept, rtol=0, atol=0)


@pytest.mark.parametrize("method", methods.TEACHERS)
def test_a_model_that_finds_nothing_gives_no_model(source, target, tmp_path, method):
    blind = load_model(source, CPU)
    blind.network.head.bias.data[1] -= 100
    save_model(tmp_path / "blind", blind.card, snapshot(blind.network))
    with pytest.raises(UserError, match="finds nothing in these 3 scans"):
        adapt(tmp_path / "blind", target, tmp_path / "out", method=method)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("method", ["tone-vote", "mp-uda"])
@pytest.mark.parametrize(
    "design",
    [
        {"network": "resenc", "planes": "axial", "regions": {"whole": (1, 5), "core": (5,)}},
        {"network": "classic", "planes": ["axial", "coronal", "sagittal"], "contrast": "T1w+T2w"},
        {"network": "enet", "normalisation": "min-max", "labels": (1, 2, 3, 2035), "shape": (32, 32, 32)},
    ],
)
def test_every_kind_of_model_adapts(tmp_path, method, design):
    source = load_model(stored(tmp_path / "model", batch=2, **design), CPU)
    head, images = source.network.head, torch.randn(2, source.card.plan.channels, *[32] * source.network.ndim)
    logits = source.network.train()(images).detach().transpose(0, 1).flatten(1)  # fills the batch statistics
    for _ in range(20):
        source.network(images)
    head.bias.data = 30 * (head.bias.data - logits.mean(1))  # random weights, made confident and even-handed
    head.weight.data *= 30
    save_model(tmp_path / "model", source.card, snapshot(source.network))
    for contrast in source.card.channels:
        target = scans(tmp_path / "scans", contrast, [1])
    adapted = adapt(tmp_path / "model", target, tmp_path / "out", method=method, steps=1)
    first, last = adapted.card.adaptation.signs
    assert len(last.volumes) == len(source.card.plan.regions or source.card.plan.labels)
    assert last.step == 1 and 0 < last.agreement != first.agreement and adapted.card.plan == source.card.plan


def test_mistakes_are_named_and_no_model_is_replaced(cli, source, target, tmp_path):
    before = weights(source)
    assert "is not this model" in cli("adapt", source, target, "-o", source).err and weights(source) == before
    assert "mp-uda" in cli("adapt", source, target, "--method", "mpud", "-o", tmp_path / "out").err
    shutil.copytree(scans(tmp_path / "t1", "T1w", [1]), target, dirs_exist_ok=True)
    assert "one of T1w, T2w" in cli("adapt", source, target, "-o", tmp_path / "out").err
    assert not (tmp_path / "out").exists()

import json
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.losses import DiceCELoss, DiceLoss
from scipy import ndimage
from torch._subclasses.fake_tensor import FakeTensorMode

import palettelab as pl
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transforms import TRANSFORMS
from palettelab.augment.transforms.synthseg import SynthSeg
from palettelab.data.check import Inspection, check_cohort
from palettelab.data.cohort import Scan
from palettelab.data.targets import Targets
from palettelab.segment import cases as stored_cases
from palettelab.segment import trainer as training_loop
from palettelab.segment.cases import Case, Cases
from palettelab.segment.design import BUDGETS, Design
from palettelab.segment.evaluate import evaluate
from palettelab.segment.loss import Loss
from palettelab.segment.model import load_model
from palettelab.segment.networks import make_network
from palettelab.segment.optimisers import Muon
from palettelab.segment.plan import NETWORKS, make_plan
from palettelab.segment.predict import predict
from palettelab.segment.sampler import Sampler
from palettelab.segment.train import train
from palettelab.segment.trainer import Trainer
from palettelab.tensors.instance_norm import instance_norm
from phantoms import bids_cohort, phantom, save, stored_as

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "model"
    train(cohort, folder, contrast="t1w", recipe="baseline", design=Design(steps=100), device="cpu")
    return folder


def plan_for(shape, spacing, budget="quick", labels=(1,), targets=None, **design):
    found = Inspection(Scan("1", "T1w", None, None), shape, spacing, list(labels))
    return make_plan([found], targets or Targets(), Design(budget=budget, **design))


def case_of(image, classes):
    return Case(image, classes, None, [np.argwhere(classes[0].numpy() == 1)])


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(
    ("shape", "spacing"),
    [
        ((182, 218, 182), (1, 1, 1)),
        ((512, 512, 20), (0.4, 0.4, 6)),
        ((19, 190, 190), (4, 2, 2)),
        ((2000, 1500, 1), (0.1, 0.1, 0.01)),
        ((9, 5, 3), (1, 1, 1)),
    ],
)
def test_a_plan_keeps_to_its_budget_and_fits_its_network(shape, spacing, budget):
    plan = plan_for(shape, spacing, budget)
    assert np.prod(plan.patch) <= BUDGETS[budget].patch_voxels
    assert np.all(np.array(plan.spacing) >= spacing)
    with torch.device("meta"):
        assert make_network(plan)(torch.empty(2, 1, *plan.patch)).shape == (2, 2, *plan.patch)


@pytest.mark.parametrize("planes", ["", "sagittal", "axial, coronal, sagittal"])
@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_learns_in_2d_and_3d(network, planes):
    image, labels = (torch.from_numpy(array)[None] for array in phantom(shape=(32, 32, 32)))
    plan = plan_for((32, 32, 32), (1, 1, 1), network=network, planes=planes, batch=4 if planes else 1)
    sampler = Sampler([case_of(pl.normalise(image[0])[None], labels)], plan, pl.recipe("none"), (0, 0), CPU)
    trainer = Trainer(make_network(plan), sampler)
    losses = [float(trainer.step(1, 0.3)) for _ in range(6)]
    assert losses[-1] < 0.95 * losses[0]
    assert all(parameter.grad is not None for parameter in trainer.parameters)


def test_the_published_networks_have_their_published_shapes():
    def built(network):
        with torch.device("meta"):
            return make_network(plan_for((256, 256, 99), (1, 1, 2), "full", network=network, planes="axial"))

    residual, images = built("resenc"), torch.empty(2, 1, 256, 256, device="meta")
    blocks = [sum(hasattr(block, "shortcut") for block in stage) for stage in residual.encoder]
    assert blocks == [1, 3, 4, 6, 6, 6]
    assert [logits.shape[-1] for logits in residual.at_every_scale(images)] == [256, 128, 64, 32]
    assert [stage[-2].num_features for stage in built("classic").encoder] == [32, 64, 128, 256, 512]
    spreads = [block.branch[3].dilation[0] for block in built("enet").stages[1]]
    assert spreads == [1, 2, 1, 4, 1, 8, 1, 16] * 2


def test_an_epoch_shows_every_slice_once_at_its_own_thickness():
    plan = plan_for((256, 256, 40), (1, 1, 5), "full", planes="axial", epochs=25, batch=8)
    assert plan.steps == 25 * 40 // 8
    assert plan.grid((128, 128, 7), (2, 2, 9)) == (256, 256, 7)


def test_thick_slices_are_not_mixed_at_the_finest_level():
    network = plan_for((512, 512, 20), (0.5, 0.5, 6), "full").network
    assert (network.kernels[0], network.strides[1]) == ((3, 3, 1), (2, 2, 1))


def test_loss_and_normalisation_equal_monais_and_torchs():
    logits = torch.randn(2, 4, 6, 7, 8, generator=torch.manual_seed(0))
    classes = torch.randint(3, (2, 1, 6, 7, 8))
    theirs = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    loss = Loss(plan_for((9, 9, 9), (1, 1, 1), labels=(1, 2, 3)), CPU)
    torch.testing.assert_close(loss([logits], classes), theirs(logits, classes))
    coarse = theirs(logits[:, :, :3, :, :4], classes[:, :, 1::2, :, 1::2])
    deep = loss([logits, logits[:, :, :3, :, :4]], classes)
    torch.testing.assert_close(deep, (2 * theirs(logits, classes) + coarse) / 3)
    inputs = [tensor.requires_grad_() for tensor in (3 * logits + 5, torch.randn(4), torch.randn(4))]
    ours = instance_norm(*inputs)
    theirs = torch.nn.functional.instance_norm(inputs[0], weight=inputs[1], bias=inputs[2])
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(result, inputs, logits.roll(1)) for result in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(instance_norm(inputs[0].clone(), *inputs[1:]), theirs)


@pytest.mark.parametrize("shape", [(6, 7, 8), (9, 8)])
@pytest.mark.parametrize("outputs", [2, 40])
def test_the_loss_has_monais_gradient_for_few_and_many_labels(outputs, shape):
    logits = torch.randn(2, *shape, outputs, generator=torch.manual_seed(0)).movedim(-1, 1).requires_grad_()
    classes = torch.randint(outputs, (2, 1, *shape))
    ours = Loss(plan_for((9, 9, 9), (1, 1, 1), labels=tuple(range(1, outputs))), CPU)([logits], classes)
    theirs = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)(logits, classes)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(loss, logits) for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-8, rtol=1e-3)


def test_regions_are_learnt_through_sigmoids():
    regions = {"core": (7,), "whole": (3, 7)}
    plan = plan_for((9, 9, 9), (1, 1, 1), labels=(3, 7), targets=Targets(regions=regions))
    logits, classes = torch.randn(2, 2, 5, 6, 7), torch.randint(3, (2, 1, 5, 6, 7))
    truth = torch.cat([classes > 0, classes == 2], 1).float()
    expected = DiceLoss(sigmoid=True, batch=True)(logits, truth) + torch.nn.BCEWithLogitsLoss()(logits, truth)
    torch.testing.assert_close(Loss(plan, CPU)([logits], classes), expected)
    with pytest.raises(pl.UserError, match="nested"):
        Targets(regions={"a": (1, 2), "b": (2, 3)}).outside_in()


@pytest.mark.parametrize("regions", [{}, {"whole": (1, 2), "core": (2,)}])
@pytest.mark.parametrize("kind", ["dice+ce", "dice", "ce"])
def test_ignored_voxels_might_as_well_be_cut_away(kind, regions):
    plan = plan_for((9, 9, 9), (1, 1, 1), labels=(1, 2, 255), targets=Targets({}, regions, 255), loss=kind)
    logits, classes = torch.randn(2, plan.outputs, 8, 5, 5), torch.randint(3, (2, 1, 8, 5, 5))
    classes[:, :, 5:] = plan.ignored_class
    cut = Loss(plan.model_copy(update={"ignore": None}), CPU)([logits[:, :, :5]], classes[:, :, :5])
    torch.testing.assert_close(Loss(plan, CPU)([logits], classes), cut)
    assert Loss(plan, CPU)([logits[:, :, 5:]], classes[:, :, 5:]) == 0


@pytest.mark.parametrize("recipe", ["palette", "synthseg-em", "srcsm", "auglab"])
def test_synthesis_never_draws_the_outline_of_what_is_ignored(recipe):
    image, labels = (torch.from_numpy(array)[None, None] for array in phantom())
    marked = labels.clone()
    marked[:, :, :8][labels[:, :, :8] == 0] = 255
    for seed in range(4):
        variant, kept = pl.recipe(recipe)(image, marked, seed=seed, ignore=255)
        assert torch.equal(variant, pl.recipe(recipe)(image, labels, seed=seed)[0]) and torch.equal(
            kept, marked
        )


def test_ct_is_cropped_to_the_body_and_windowed_by_the_labelled_voxels(tmp_path):
    image, labels = phantom()
    hounsfield = np.pad(np.where(image > 0, image - 150, -1000), 5, constant_values=-1000)
    (
        save(tmp_path / "sub-1/sub-1_CT.nii", hounsfield),
        save(tmp_path / "sub-1/sub-1_dseg.nii", np.pad(labels, 5)),
    )
    scans = check_cohort(tmp_path).labelled()
    plan, inside = make_plan(scans, Targets(), Design(normalisation="ct")), (image - 150)[labels > 0]
    low, high = np.percentile(inside, [0.5, 99.5])
    assert list(dict(plan.window).values()) == pytest.approx(
        [low, high, inside.mean(), inside.std()], rel=0.02
    )
    [case], [body] = (
        Cases(scans, plan, tmp_path / "cache", CPU),
        ndimage.find_objects((image > 0).astype(int)),
    )
    low, high, mean, sd = dict(plan.window).values()
    np.testing.assert_allclose(case.image[0], ((image[body] - 150).clip(low, high) - mean) / sd, atol=1e-5)
    assert np.array_equal(case.classes[0], labels[body]) and plan.fill == pytest.approx(
        float(case.image.min())
    )
    [case] = Cases(
        scans, make_plan(scans, Targets(), Design(normalisation="min-max")), tmp_path / "cache", CPU
    )
    np.testing.assert_allclose(case.image[0], (hounsfield + 1000) / np.ptp(hounsfield), atol=1e-6)


def test_balanced_slices_come_from_every_plane_and_half_hold_a_label():
    classes = torch.zeros((1, 24, 24, 24), dtype=torch.uint8)
    classes[0, 4:20, 4:20, 4:20] = 1
    place = torch.stack(torch.meshgrid(*[torch.arange(24.0)] * 3, indexing="ij"))
    plan = plan_for((24, 24, 24), (1, 1, 1), planes="axial,coronal,sagittal", sampling="balanced", batch=30)
    images, targets = Sampler([case_of(place, classes)], plan, pl.recipe("none"), (0, 0), CPU).batch(0)
    assert targets.flatten(1).any(1).tolist() == [False, True] * 15
    assert set(images.flatten(2).std(2).argmin(1).tolist()) == {0, 1, 2}


def test_muon_steps_along_the_polar_factor_of_the_gradient():
    kernel = torch.zeros(8, 4, 3, 3, 3)
    kernel.grad = torch.randn(kernel.shape, generator=torch.manual_seed(0)) * torch.arange(1, 9).view(
        8, 1, 1, 1, 1
    )
    Muon([kernel], lr=1).step()
    left, _, right = np.linalg.svd(kernel.grad.flatten(1).numpy(), full_matrices=False)
    np.testing.assert_allclose(left.T @ -kernel.flatten(1).numpy() @ right.T, np.eye(8), atol=0.35)


def test_half_of_the_patches_hold_a_rare_structure_and_batches_replay():
    plan = plan_for((100, 100, 100), (1, 1, 1)).model_copy(update={"patch": (16, 16, 16)})
    classes = torch.zeros((1, 100, 100, 100), dtype=torch.uint8)
    classes[0, 97, 3, 50] = 1
    case = case_of(torch.rand(classes.shape), classes)
    sampler = Sampler([case], plan, pl.recipe("none"), (0, 0), CPU)
    assert all(sampler.batch(step)[1][1].any() for step in range(30))
    assert torch.equal(sampler.batch(4)[0], sampler.batch(4)[0])
    assert not torch.equal(sampler.batch(4)[0], sampler.batch(5)[0])


@pytest.mark.parametrize(
    ("design", "targets"),
    [
        ({"budget": "quick"}, Targets()),
        ({"budget": "published", "deep_supervision": True}, Targets(regions={"whole": (2035,)}, ignore=9)),
        ({"network": "classic", "planes": "axial,sagittal", "optimiser": "adam", "batch": 2}, Targets()),
    ],
)
def test_a_training_step_keeps_to_its_device_and_reads_nothing_back(cohort, tmp_path, design, targets):
    """Fake tensors refuse to mix devices or give up values, as a GPU would object or stall."""
    scans = check_cohort(cohort).labelled("T1w")
    plan, device = make_plan(scans, targets, Design(**design)), torch.device("meta")
    [case] = Cases(scans[:1], plan, tmp_path, CPU)
    steps = [kind() for name, kind in TRANSFORMS.items() if name != "call"] + [SynthSeg(em=True)]
    network = make_network(plan)
    weights = network.state_dict()
    with FakeTensorMode() as mode:
        case = replace(case, image=mode.from_tensor(case.image), classes=mode.from_tensor(case.classes))
        weights = {name: mode.from_tensor(weight).to(device) for name, weight in weights.items()}
        network.load_state_dict(weights, assign=True)
        trainer = Trainer(network, Sampler([case], plan, Pipeline("all", tuple(steps)), (0, 0), device))
        assert trainer.step(0, 0).device == device
        assert all(parameter.grad.device == device for parameter in network.parameters())
        with pytest.raises(RuntimeError, match="device"):
            torch.ones(2, device=device) + torch.ones(2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_augments_as_the_cpu_does_and_trains(cohort, tmp_path):
    image, labels = (torch.from_numpy(array)[None, None] for array in phantom())
    on_cpu, on_gpu = (pl.recipe("palette")(image.to(d), labels.to(d), seed=2)[0] for d in ("cpu", "cuda"))
    assert (on_cpu - on_gpu.cpu()).abs().mean() < 1e-3
    assert pl.ngf(image.cuda(), on_gpu) == pytest.approx(pl.ngf(image, on_cpu), abs=1e-3)
    assert train(cohort, tmp_path / "m", contrast="T1w", design=Design(steps=200)).card.device.startswith(
        "GPU"
    )
    [written] = predict(tmp_path / "m", [save(tmp_path / "new.nii", phantom(9)[0])], tmp_path)
    assert evaluate(written, save(tmp_path / "true.nii", phantom(9, label=2035)[1]))[0]["dice"] > 0.8


def test_a_model_segments_a_new_scan_on_its_own_grid_whatever_the_storage_order(model, tmp_path):
    image, labels = phantom(9, shape=(52, 40, 16), label=2035)
    affine = np.array([[1, 0, 0, -20], [0, 1.5, 0, 7], [0, 0, 3, 11], [0, 0, 0, 1]])
    first, reference = (
        save(tmp_path / "a.nii.gz", image, affine),
        save(tmp_path / "true.nii.gz", labels, affine),
    )
    scans = [first, stored_as(first, tmp_path / "b.nii", "PIL")]
    written = predict(model, scans, tmp_path / "out")

    assert [path.name for path in written] == ["a_pred.nii.gz", "b_pred.nii.gz"]
    for scan, path in zip(scans, written, strict=True):
        assert nib.load(path).shape == nib.load(scan).shape
        assert np.array_equal(nib.load(path).affine, nib.load(scan).affine)
    [score] = evaluate(written[0], reference)
    assert score["label"] == 2035 and score["dice"] > 0.85
    assert evaluate(*written)[0]["dice"] == 1


@pytest.mark.parametrize(
    "design", [{}, {"optimiser": "sgd", "deep_supervision": True}, {"network": "enet", "planes": "axial"}]
)
def test_an_interrupted_training_carries_on_to_the_very_same_model(tmp_path, monkeypatch, design):
    for n in range(2):
        image, labels = phantom(n, (32, 32, 10))
        (
            save(tmp_path / f"sub-{n}/sub-{n}_T1w.nii", image),
            save(tmp_path / f"sub-{n}/sub-{n}_dseg.nii", labels),
        )
    settings = {"design": Design(steps=6, batch=2, **design), "device": "cpu"}
    train(tmp_path, tmp_path / "whole", **settings)
    monkeypatch.setattr(training_loop, "SECONDS_PER_SAVE", 0)
    monkeypatch.setattr(training_loop, "SHARE_FOR_SAVING", np.inf)
    monkeypatch.setattr(stored_cases, "RESIDENT_BYTES", 0)
    seen = []

    def stop_twice(task, done):
        seen.append(round(6 * done))
        if seen[-1] in (2, 5):
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path, tmp_path / "broken", progress=stop_twice, **settings)
    train(tmp_path, tmp_path / "broken", progress=stop_twice, **settings)
    assert [step for step in seen if step] == [1, 2, 3, 4, 5, 6]
    whole, broken = ((tmp_path / name / "weights.safetensors").read_bytes() for name in ("whole", "broken"))
    assert whole == broken and len(list((tmp_path / "broken").iterdir())) == 3


def test_fine_tuning_starts_from_the_model_and_takes_new_labels(cli, cohort, model, tmp_path):
    scan, truth = (
        save(tmp_path / "new.nii", phantom(9)[0]),
        save(tmp_path / "true.nii", phantom(9, label=2035)[1]),
    )
    options = ["--contrast", "T1w", "--recipe", "none", "--steps", 2, "--init", model]
    assert cli("train", cohort, *options, "-o", tmp_path / "same").code == 0
    assert evaluate(*predict(tmp_path / "same", [scan], tmp_path / "out"), truth)[0]["dice"] > 0.85
    assert (
        cli("train", bids_cohort(tmp_path / "other", 2, label=3), *options, "-o", tmp_path / "new").code == 0
    )
    old, new = load_model(model, CPU), load_model(tmp_path / "new", CPU)
    assert new.card.plan.labels == (3,) and new.card.fine_tuned_from == old.card.key
    torch.testing.assert_close(*(one.network.encoder[1][0].weight for one in (old, new)), atol=5e-3, rtol=0)
    refused = cli("train", cohort, *options, "--network", "enet", "-o", tmp_path / "no")
    assert (
        refused.code == 2 and "keeps this model's network" in refused.err and not (tmp_path / "no").exists()
    )


def test_training_never_replaces_another_model_and_skips_the_same_one(cohort, model):
    before = (model / "weights.safetensors").stat().st_mtime_ns
    train(cohort, model, contrast="T1w", recipe="baseline", design=Design(steps=100), device="cpu")
    with pytest.raises(pl.UserError, match="already exists"):
        train(cohort, model, contrast="T1w", recipe="palette", design=Design(steps=100), device="cpu")
    assert (model / "weights.safetensors").stat().st_mtime_ns == before


def test_training_by_the_clock_records_its_steps(cohort, tmp_path):
    card = train(cohort, tmp_path / "m", contrast="T2w", minutes=0.005, device="cpu").card
    assert card.steps_done >= 1 and card.seconds >= 0.3


def test_one_bad_scan_leaves_no_prediction(model, tmp_path):
    good, bad = save(tmp_path / "good.nii.gz", phantom()[0]), tmp_path / "bad.nii.gz"
    bad.write_bytes(good.read_bytes()[:5000])
    with pytest.raises(pl.UserError, match=r"bad\.nii\.gz.*damaged"):
        predict(model, [good, bad], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_damaged_or_newer_models_are_named(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes(b"not weights")
    with pytest.raises(pl.UserError, match=r"weights\.safetensors.*damaged"):
        load_model(copy, CPU)
    (copy / "model.json").write_text(json.dumps({"format": "palettelab-model", "format_version": 99}))
    with pytest.raises(pl.UserError, match="newer"):
        load_model(copy, CPU)

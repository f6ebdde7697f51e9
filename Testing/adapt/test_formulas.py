"""The parts of the methods, against their definitions."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from scipy.spatial.distance import cdist

from palettelab.adapt import prototypes, tones
from palettelab.adapt.agreement import mirrored_axes, moved
from palettelab.adapt.pools import Pools
from palettelab.adapt.pseudo_labels import Labeller, likeliest
from palettelab.segment.cases import Case
from random_models import untrained

REGIONS = {"whole": (1, 5), "core": (5,)}


@pytest.mark.parametrize("seed", range(3))
def test_prototypes_are_weighted_means_and_label_by_distance(seed):
    rng, plan = np.random.default_rng(seed), untrained().card.plan
    features, logits = rng.normal(size=(4, 500)), 3 * rng.normal(size=(3, 500))
    p = special.softmax(logits, 0)
    masks = [(p[1:] < 0.75).all(0), p[1] >= 0.75, p[2] >= 0.75]
    expected = [np.average(features[:, mask], 1, p[k, mask]) for k, mask in enumerate(masks)]
    features, logits = torch.tensor(features)[None], torch.tensor(logits)[None]
    found = prototypes.means(prototypes.weighted_sums(features, logits, plan))
    np.testing.assert_allclose(found[0], expected)
    for known in ([0, 1, 2], [0, 1]):
        found[0, len(known) :] = torch.nan
        nearest = likeliest(prototypes.nearness(features, found, plan), plan)[0, 0]
        np.testing.assert_array_equal(nearest, cdist(features[0].T, np.array(expected)[known]).argmin(1))
    assert float(prototypes.mean_entropy(logits, plan)) == pytest.approx(stats.entropy(p).mean())


def test_regions_become_the_class_that_they_imply():
    plan = untrained(regions=REGIONS).card.plan
    logits = torch.tensor([[[-2.0, 2, 2, -1], [-2, -2, 2, 3]]])
    assert likeliest(logits, plan).flatten().tolist() == [0, 1, 2, 2]
    chances = special.expit(logits.numpy())
    entropy = stats.entropy([chances, 1 - chances]).mean()
    assert float(prototypes.mean_entropy(logits, plan)) == pytest.approx(entropy)


def test_each_step_moves_a_prototype_by_half_a_percent_unless_its_class_is_absent():
    model, images = untrained(), torch.randn(2, 1, 16, 16, 16, generator=torch.manual_seed(0))
    model.network.head.bias.data[2] = -100
    plan, old = model.card.plan, torch.ones(1, 3, 8)
    batch = prototypes.weighted_sums(*prototypes.features_and_logits(model.network, images), plan)
    objective = prototypes.PrototypeLoss(plan, old, prototypes.MOMENTUM)
    assert objective(model.network, images, None).isfinite()
    torch.testing.assert_close(objective.prototypes[0, 0], 0.995 + 0.005 * prototypes.means(batch)[0, 0])
    assert objective.prototypes[0, 2].eq(1).all()


@pytest.mark.parametrize(("side", "least"), [(9, 0.02), (2, 0)])
def test_two_samples_in_three_hold_much_of_the_object_or_any_of_a_small_one(side, least):
    classes = torch.zeros(1, 61, 40, 12, dtype=torch.uint8)
    classes[0, -side:, :side, :side] = 1
    plan = untrained(batch=3).card.plan
    pools = Pools([Case(classes.float(), classes, np.zeros(0), [])], plan, (0,), torch.device("cpu"))
    shares = torch.stack([pools.batch(step)[1].float().mean((1, 2, 3, 4)) for step in range(20)])
    assert shares[:, :2].gt(least).all() and shares[:, 2].le(least).all()


def test_tone_curves_depend_on_rank_alone_and_keep_the_background():
    image = torch.randn(1, 20, 20, 20, generator=torch.manual_seed(0)).exp()
    image[:, :5] = 0
    patches, tissue = tones.with_ranks(image)[None], image[None] != 0
    own, inverted, level, *others = (tone(patches) for tone in tones.candidates(0, 1))
    assert own.equal(image[None]) and inverted.equal(-own)
    uniform = stats.zscore(stats.rankdata(own[tissue]))
    np.testing.assert_allclose(level[tissue], uniform, atol=0.03)
    assert all(toned[~tissue].eq(0).all() and abs(toned[tissue].std() - 1) < 0.03 for toned in others)


def test_views_mirror_only_as_the_model_has_learnt_and_are_undone():
    model = untrained(regions={"whole": (1, 5)})

    def axes(step, pairs, **design):
        card = untrained(**design).card
        plan = card.plan.model_copy(update={"pairs": pairs})
        return mirrored_axes(card.model_copy(update={"augmentation": ({step: {}},), "plan": plan}))

    assert axes("mirror", ()) == [2, 3, 4] and axes("mirror", ((1, 5),)) == axes("mirror", None) == [3, 4]
    assert axes("flip", ()) == [2] and axes("flip", (), planes="sagittal") == axes("noise", ()) == []
    images = torch.randn(1, 1, 6, 7, 8)
    torch.testing.assert_close(moved(Labeller.of(model, lambda x: x), images, [2, 4]), images.sigmoid())

"""One dataset's part of each section of the report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from palettelab.probe.findings import PREPROCESSING, REFERENCE, Findings, Likeness, Test
from palettelab.probe.freesurfer import measure_of
from palettelab.probe.protocol import Target
from palettelab.probe.report.answers import measure, scale, shown
from palettelab.probe.scores import Outcome, chance
from palettelab.probe.similarity import MOST_DRAWN, clustered
from palettelab.report.feature_plots import Curves, correlation_map, learning_curves
from palettelab.report.page import Block, Cell, Picture, Section, Table
from palettelab.report.wording import count, listed, p_value

MOST_NAMED = 40


def scores(found: Findings) -> Iterator[Block]:
    targets = found.dataset.targets
    tests = {(test.features, test.target.name): test for test in found.tests_of(REFERENCE)}
    rows = []
    for one in found.dataset.sets:
        about = count(one.size, "feature") + "\nthe reference" * (one.name == found.dataset.reference)
        keys = [(one.name, target.name) for target in targets]
        rows.append(
            [Cell(one.name, about), *(_score(found.outcomes.get(key), tests.get(key)) for key in keys)]
        )
    guesses = [Cell(shown(target, chance(target)), values={"score": chance(target)}) for target in targets]
    caption = "Cross-validated, with all training data. Below each: held out, and against the reference"
    header = [Cell("features"), *map(_title, targets)]
    yield Table(caption, header, [*rows, [Cell("chance"), *guesses]], name=_name(found, "scores"))


def curves(found: Findings) -> Iterator[Block]:
    records, panels = pd.DataFrame(found.score_records), {}
    for target in found.dataset.targets:
        if found.of(target):
            own = records[(records["target"] == target.name) & (records["metric"] == target.metric)]
            by_fraction = (own["value"] * scale(target)).groupby([own["fraction"], own["features"]])
            sizes = own.groupby("fraction")["trained_on"].mean()
            means, spreads = (
                table.unstack()[list(found.of(target))].set_index(sizes)
                for table in (by_fraction.mean(), by_fraction.std())
            )
            unit = measure(target) + " (%)" * bool(target.classes)
            panels[target.name] = Curves(means, spreads, scale(target) * chance(target), unit)
    if panels:
        caption = (
            "The mean over folds and seeds, in a band of one standard deviation. The dotted line is chance."
        )
        yield Picture(caption, learning_curves(panels), _name(found, "learning-curves"))


def correlation(found: Findings) -> Iterator[Block]:
    sets, blocks, kinds = found.dataset.sets, {}, []
    for at, one in enumerate(sets):
        is_first = not one.encoder or one.encoder not in (earlier.encoder for earlier in sets[:at])
        if is_first and len(order := clustered(found.standard[one.name])):
            blocks[one.name] = found.standard[one.name][:, order]
            kinds += [measure_of(one.columns[column]) if one.columns else "" for column in order]
    if not blocks:
        return
    values = np.hstack(list(blocks.values())).astype(np.float32)
    caption = (
        "Pearson correlation across subjects, with each set's features in the order of average linkage. "
        "Features that never vary are not drawn."
        + " Each encoder has its first preprocessing." * (len(blocks) < len(sets))
        + f" A set of more than {MOST_DRAWN:,} shows an even sample."
        * any(one.size > MOST_DRAWN for one in sets)
    )
    sizes = {name: block.shape[1] for name, block in blocks.items()}
    yield Picture(
        caption, correlation_map(values.T @ values / len(values), sizes, kinds), _name(found, "correlation")
    )
    if pairs := {(one.other, one.features): _cka([one]) for one in found.likenesses if one.variant is None}:
        names = [one.name for one in sets]
        rows = [[Cell(row), *(pairs.get((row, name), Cell("")) for name in names[:-1])] for row in names[1:]]
        header = list(map(Cell, ["features", *names[:-1]]))
        yield Table("Linear CKA between sets", header, rows, name=_name(found, "cka"))


def preprocessing(found: Findings) -> Iterator[Block]:
    tests = {(test.against, test.features, test.target.name): test for test in found.tests_of(PREPROCESSING)}
    sets, targets, rows = {one.name: one for one in found.dataset.sets}, found.dataset.targets, []
    for pair in found.likenesses:
        if pair.variant is None and pair.correlation is not None:
            first, second = sets[pair.features], sets[pair.other]
            changes = [_change(tests.get((first.name, second.name, target.name))) for target in targets]
            which = Cell(first.encoder, f"{first.preprocessing} → {second.preprocessing}")
            rows.append([which, _cka([pair]), _correlation([pair]), *changes])
    if rows:
        header = [Cell("encoder"), Cell("CKA"), Cell("correlation", "median"), *map(_title, targets)]
        caption = (
            "The same scans under two preprocessings: how alike the features are, and the change in score"
        )
        yield Table(caption, header, rows, name=_name(found, "preprocessing"))
    for name, file in found.dataset.sheets.items():
        sheet = Picture(
            "Look for lost brain and for scans unlike the rest.", (found.folder / file).read_bytes()
        )
        yield Section(f"Scans after the preprocessing '{name}'", [sheet], folded=True)


def contrast(found: Findings) -> Iterator[Block]:
    variants = defaultdict(list)
    for one in found.likenesses:
        if one.variant is not None:
            variants[one.features].append(one)
    if variants:
        rows = [[Cell(name), _cka(own), _correlation(own)] for name, own in variants.items()]
        header = [Cell("features"), Cell("CKA"), Cell("correlation", "median")]
        caption = "Features of the scans against those of their PALETTE variants: 1 is blind to contrast"
        yield Table(caption, header, rows, name=_name(found, "contrast"))


def data(found: Findings) -> Iterator[Block]:
    dataset = found.dataset
    subjects, visits = len(set(dataset.subjects)), len(dataset.subjects)
    sentences = [
        f"{subjects} subjects{f', with {visits} visits,' * (visits > subjects)} have every set of features."
    ]
    for target in dataset.targets:
        if target.classes:
            sizes = np.bincount(
                [int(value) for _, value in set(zip(target.subjects, target.values, strict=True))]
            )
            classes = listed((f"{size} {name}" for name, size in zip(target.classes, sizes, strict=True)), 10)
            sentences.append(f"The classes of {target.name} are {classes}.")
        elif not target.part_of:
            sentences.append(
                f"The number {target.name} runs from {min(target.values):g} to {max(target.values):g}."
            )
            if target.name == "age" and not any(one.part_of == target.name for one in dataset.targets):
                sentences.append(
                    "It is not scored per sex, which needs a column sex and enough subjects of each."
                )
    sentences += [
        f"In {one.name}, {count(one.gaps, 'gap')} got the training median."
        for one in dataset.sets
        if one.gaps
    ]
    yield " ".join(sentences)
    names = defaultdict(list)
    for one in dataset.left_out:
        names[one.kind, one.source, one.reason].append(one.name)
    rows = [
        [Cell(count(len(own), kind)), Cell(source), Cell(reason), Cell(listed(own, MOST_NAMED))]
        for (kind, source, reason), own in names.items()
    ]
    if rows:
        header = list(map(Cell, ("what", "of", "why", "names")))
        yield Table(
            "Left out; left_out.csv has every name", header, rows, folded=len(rows) > 20, text_columns=4
        )


def _name(found: Findings, what: str) -> str:
    return f"probe/{what}/{found.dataset.name}"


def _title(target: Target) -> Cell:
    return Cell(target.name, f"{measure(target)}\n{len(set(target.subjects))} subjects")


def _score(outcome: Outcome | None, test: Test | None) -> Cell:
    if outcome is None:
        return Cell("failed")
    target, change, held_out = outcome.target, _change(test), outcome.held_out_score
    lines = [f"held out {shown(target, held_out)}"] * (not np.isnan(held_out))
    lines += [f"difference {change.text}", change.detail] * bool(test)
    values = {"score": outcome.score, "held_out": held_out, **change.values}
    return Cell(shown(target, outcome.score), "\n".join(lines), change.strong, values)


def _change(test: Test | None) -> Cell:
    if test is None:
        return Cell("")
    values = {name: getattr(test.result, name) for name in ("delta", "ci_low", "ci_high")}
    delta, low, high = (shown(test.target, value, signed=True) for value in values.values())
    detail = f"CI {low} to {high}\n{p_value(test.p_bonferroni)}" + ("", ", better", ", worse")[test.verdict]
    return Cell(delta, detail, bool(test.verdict), values | {"p_bonferroni": test.p_bonferroni})


def _cka(pairs: Sequence[Likeness]) -> Cell:
    each = np.array([pair.alignment for pair in pairs])
    value, shuffled = each.mean(0)
    spread = f"{each[:, 0].min():.2f} to {each[:, 0].max():.2f} in {len(pairs)} variants\n" * (len(pairs) > 1)
    return Cell(f"{value:.2f}", f"{spread}chance {shuffled:.2f}", values={"cka": value, "chance": shuffled})


def _correlation(pairs: Sequence[Likeness]) -> Cell:
    value = float(np.mean(np.array([pair.correlation for pair in pairs], float)))
    return Cell(f"{value:.2f}", values={"r": value})

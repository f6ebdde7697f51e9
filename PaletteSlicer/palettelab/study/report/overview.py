"""All settings side by side: the dataset × training contrast table, and the heatmaps."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import pandas as pd

from palettelab.report.page import Cell, Picture, Table
from palettelab.report.plots import Heat, heatmap
from palettelab.stats.scores import POOLED
from palettelab.study.report.findings import Findings
from palettelab.study.report.tables import BOLD, MEASURES, mean_cell


def settings_table(
    settings: Sequence[Findings], against: dict[str, str], caption: str, name: str, metric: str = "dice"
) -> Table:
    """A row for each arm, with its difference from the arm that `against` gives it."""
    columns = [
        Cell(found.dataset or found.train_contrast, f"{found.train_contrast} → {_target(found)}")
        for found in settings
    ]
    rows = []
    for arm, other in against.items():
        rows.append([Cell(arm, strong=True)])
        for found in settings:
            effect = found.effect(arm, found.headline, metric, against=other) if other else None
            cell = mean_cell(found.values(arm, found.headline, metric), effect, metric)
            detail = "\n".join(filter(None, [cell.detail, found.coverage(arm)]))
            rows[-1].append(Cell(cell.text, detail, cell.strong, cell.values))
    caption = f"{MEASURES[metric].title}, {caption}. {BOLD}"
    return Table(caption, [Cell("Arm"), *columns], rows, name=f"{name}/{metric}")


def overview_table(settings: Sequence[Findings]) -> Table:
    reference = settings[0].against
    arms = dict.fromkeys((arm for findings in settings for arm in findings.arms), reference)
    compared = f", and below it the paired difference from {reference}" * any(
        found.rivals for found in settings
    )
    return settings_table(settings, arms, f"by dataset and training contrast{compared}", "overview")


def heatmaps(settings: Sequence[Findings]) -> Iterator[Picture]:
    """For each dataset, a panel for each arm; or with one training contrast, a row for each."""
    several = len({findings.dataset for findings in settings}) > 1
    for dataset, group in groupby(settings, lambda findings: findings.dataset):
        own = list(group)
        trained = [findings.train_contrast for findings in own]
        tested = sorted(
            {contrast for findings in own for contrast in findings.contrasts},
            key=lambda name: (trained.index(name) if name in trained else len(trained), name.casefold()),
        )
        if len(tested) == 1 and len(own) == 1:
            continue
        if len(own) == 1:
            [found] = own
            rows = {found.name(arm): (found, arm) for arm in found.arms}
            panels, side = {f"Trained on {found.train_contrast}": _heat(rows, tested)}, "Arm"
        else:
            side, panels = "Trained on", {}
            for arm in dict.fromkeys(arm for found in own for arm in found.arms):
                title = max((found.name(arm) for found in own), key=len)
                panels[title] = _heat({found.train_contrast: (found, arm) for found in own}, tested)
        caption = f"{dataset}: mean" if several else "Mean"
        caption += (
            " Dice for each training and test contrast. A frame marks the contrast that was trained on."
        )
        image = heatmap(panels, (side, "Tested on"), "Dice (points)", signed=False)
        yield Picture(caption, image, "heatmap" + f"/{dataset}" * several)


def _heat(rows: dict[str, tuple[Findings, str]], tested: list[str]) -> Heat:
    means = [[100 * found.mean(arm, contrast) for contrast in tested] for found, arm in rows.values()]
    framed = [(name, found.train_contrast) for name, (found, _) in rows.items()]
    return Heat(pd.DataFrame(means, list(rows), tested), framed=framed)


def _target(findings: Findings) -> str:
    return f"{len(findings.unseen)} unseen" if findings.headline == POOLED else findings.headline

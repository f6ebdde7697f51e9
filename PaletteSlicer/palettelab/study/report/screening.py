"""Which candidates a screening kept, and what that does to the joint arm's result."""

from collections.abc import Iterator

from palettelab.report.page import Block, Cell, Table
from palettelab.report.wording import listed
from palettelab.study.manifest import Manifest
from palettelab.study.report.tables import NOTHING


def screening_cautions(manifest: Manifest) -> Iterator[str]:
    for contrast in dict.fromkeys(entry.train_contrast for entry in manifest.screening):
        if not any(entry.kept for entry in manifest.screening if entry.train_contrast == contrast):
            where = f" for {contrast}" * (len(manifest.train_contrasts) > 1)
            joint = " The joint arm has the control's recipe." * any(arm.is_joint for arm in manifest.arms)
            yield f"The screening kept nothing{where}: no candidate raised Dice in every fold.{joint}"
    selected = {entry.train_contrast for entry in manifest.screening if entry.kept}
    if names := [arm.name for arm in manifest.arms if arm.is_joint and arm.train_contrast in selected]:
        tests = manifest.test_sets
        fair = f"The result on {listed(tests)} is not" if tests else "A test set's result would not be"
        yield (
            f"The cross-validated result of {listed(names)} is optimistic, since the same folds selected its "
            f"transforms. {fair}: a test set takes no part in the selection."
        )


def screening(manifest: Manifest) -> Iterator[Block]:
    if not manifest.screening:
        return
    kept = [entry.arm for entry in manifest.screening if entry.kept]
    rule = "A candidate is kept if it raises Dice over its control in every fold."
    yield " ".join([rule, *[f"Kept: {listed(kept, 12)}."] * bool(kept), *screening_cautions(manifest)])
    folds, rows = max(len(entry.gains) for entry in manifest.screening), []
    for entry in manifest.screening:
        gains = [100 * gain for gain in (*entry.gains, sum(entry.gains) / len(entry.gains))]
        *cells, mean = (Cell(f"{gain:+.2f}", values={"gain": gain}) for gain in gains)
        where = f"trained on {entry.train_contrast}" * (len(manifest.train_contrasts) > 1)
        verdict = Cell("yes" if entry.kept else "no", strong=entry.kept)
        names = [Cell(entry.arm, where, strong=entry.kept), Cell(entry.against), verdict]
        rows.append([*names, *cells, *[NOTHING] * (folds - len(cells)), mean])
    titles = ["Candidate", "Control", "Kept", *(f"Fold {fold}" for fold in range(folds)), "Mean"]
    caption = "Gain over the control in Dice points, per fold"
    yield Table(caption, list(map(Cell, titles)), rows, name="screening", text_columns=3)

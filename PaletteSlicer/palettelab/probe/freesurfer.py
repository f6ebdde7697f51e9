"""FreeSurfer's `.stats` files, with columns named as `aparcstats2table` and `asegstats2table` name them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from palettelab.files import UserError, suggest
from palettelab.files.tables import column_name
from palettelab.files.text import read_text
from palettelab.probe.features import Features, Visit

_ATLASES = {"desikan": "aparc", "destrieux": "aparc.a2009s", "dkt": "aparc.dktatlas"}
_MEASURES = {"thickness": "ThickAvg", "area": "SurfArea", "volume": "GrayVol"}
_VOLUMES = ("aseg", "wmparc")


def read_subjects(folder: Path, atlases: Sequence[str], measures: Sequence[str]) -> Features:
    """Where there are longitudinal runs, their templates and the runs that they replace are passed over."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder.")
    runs = {stats.parent.name: stats for stats in sorted(folder.glob("*/stats"))}
    replaced = {part for name in runs if ".long." in name for part in name.split(".long.")}
    runs = {name: stats for name, stats in runs.items() if name not in replaced and "fsaverage" not in name}
    names = {path.name for stats in runs.values() for path in stats.glob("*.stats")}
    if not names:
        raise UserError(f"{folder}: no SUBJECT/stats/*.stats files. Name FreeSurfer's folder of subjects.")
    files = [name for atlas in atlases for name in _files(folder, atlas, names)]
    rows: dict[Visit, dict[str, float]] = {}
    absent = {}
    for run, stats in runs.items():
        if (visit := Visit.typed(run)) in rows:
            raise UserError(f"{stats.parent}: another folder is also of {visit}. Keep one of them here.")
        if lacking := [name for name in files if not (stats / name).is_file()]:
            absent[visit] = f"no {lacking[0]}"
            continue
        rows[visit] = {}
        for name in files:
            for column, value in read_stats(stats / name, measures).items():
                # Two atlases may have a region of one name.
                rows[visit][f"{column_name(name[:-6])}:{column}" if column in rows[visit] else column] = value
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    values = np.array([[row.get(column, np.nan) for column in columns] for row in rows.values()])
    return Features(list(rows), columns, values.reshape(len(rows), len(columns)), absent=absent)


def read_stats(path: Path, measures: Sequence[str]) -> dict[str, float]:
    """The measures of each parcel; or each structure's volume, with the totals above the table."""
    header: list[str] = []
    totals, found = {}, {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.startswith("# ColHeaders"):
                header = line.split()[2:]
            elif total := re.fullmatch(r"# Measure [^,]+, ([^,]+),.*, (\S+), mm\^3\s*", line):
                totals[total[1]] = float(total[2])
            elif line.strip() and not line.startswith("#"):
                row = dict(zip(header, line.split(), strict=True))
                if "Volume_mm3" in row:
                    found[row["StructName"]] = float(row["Volume_mm3"])
                else:
                    parcel = f"{path.name[:2]}_{row['StructName']}"
                    found |= {f"{parcel}_{name}": float(row[_MEASURES[name]]) for name in measures}
        except (ValueError, KeyError):
            raise UserError(f"{path}, line {number}: this is not a whole line of a .stats file.") from None
    if not found:
        raise UserError(f"{path}: this .stats file has no table. Run FreeSurfer on this subject again.")
    found |= totals if "Volume_mm3" in header else {}
    return {column_name(name): value for name, value in found.items()}


def measure_of(column: str) -> str:
    """The kind of a column, by FreeSurfer's names. `Left-Accumbens-area` is a volume."""
    found = re.search(r"(thickness|curv)$|(?:^|:)[lr]h_.*_(area)$", column)
    kind = (found[1] or found[2]) if found else ""
    return {"thickness": "thickness", "area": "surface area", "curv": "curvature"}.get(
        kind, "volume or other"
    )


def _files(folder: Path, atlas: str, names: set[str]) -> list[str]:
    """`schaefer`, or any other part of a name, serves if one atlas alone has it."""
    wanted = _ATLASES.get(atlas.lower(), atlas.lower())
    if wanted in _VOLUMES:
        return [f"{wanted}.stats"]
    known = sorted(name[3:-6] for name in names if name.startswith("lh."))
    matches = [name for name in known if name.lower() == wanted]
    if not matches and atlas.lower() not in _ATLASES:
        matches = [name for name in known if wanted in name.lower()]
    if len(matches) != 1:
        cause = f"it could be {' or '.join(matches)}." if matches else suggest(atlas, [*known, "aseg"])
        raise UserError(f"{folder}: there is no single atlas '{atlas}' in the stats folders: {cause}")
    return [f"{side}.{matches[0]}.stats" for side in ("lh", "rh")]

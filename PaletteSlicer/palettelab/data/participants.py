"""What is known of each subject besides their scans: site, grade and the like."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from palettelab.data.layouts.listing import SUBJECT_ALIASES
from palettelab.files import UserError, suggest
from palettelab.files.tables import NO_VALUE, column_name, pair_subjects, read_table, spelling


@dataclass(frozen=True)
class Participants:
    """A table with a column `participant_id` or `subject`. BIDS's `sub-` is optional."""

    path: Path

    @classmethod
    def of(cls, cohort: Path) -> "Participants":
        """The cohort's participants table or, for a CSV that has none beside it, the CSV itself."""
        folder = cohort.parent if cohort.is_file() else cohort
        tables = [folder / "participants.tsv", folder / "participants.csv"]
        tables += [cohort] if cohort.suffix != ".json" else []
        return cls(next((table for table in tables if table.is_file()), tables[0]))

    def column(self, name: str, subjects: Iterable[str]) -> dict[str, str]:
        """The value of each of these subjects that has one, with one spelling for each value."""
        rows, name = read_table(self.path, ("subject",), SUBJECT_ALIASES), column_name(name)
        if rows and name not in (columns := max((row.cells for row in rows), key=len)):
            raise UserError(f"{self.path}: there is no column '{name}'. {suggest(name, columns)}")
        spellings: dict[str, str] = {}
        found: dict[str, str] = {}
        subject_of = pair_subjects((row["subject"] for row in rows), subjects)
        for row in rows:
            if row["subject"] in subject_of and spelling(row[name]) not in NO_VALUE:
                value = spellings.setdefault(_plain(row[name]), row[name])
                if found.setdefault(subject_of[row["subject"]], value) != value:
                    raise UserError(f"{row.where}: {row['subject']} has another {name} in an earlier row.")
        if not found:
            raise UserError(f"{self.path}: none of the cohort's subjects has a value for '{name}'.")
        return dict(sorted(found.items()))

    def select(self, wanted: Mapping[str, Sequence[str]], subjects: Iterable[str]) -> set[str]:
        """The subjects that have one of the wanted values in each of these columns."""
        everyone = list(subjects)
        chosen = set(everyone)
        for name, values in wanted.items():
            column = self.column(name, everyone)
            if lacking := sorted(set(everyone) - set(column)):
                raise UserError(
                    f"{self.path}: to choose subjects by {name}, each needs one, and these have none: "
                    f"{', '.join(lacking[:8])}."
                )
            known = {_plain(value): value for value in sorted(column.values())}
            for value in values:
                if _plain(value) not in known:
                    hint = suggest(value, known.values())
                    raise UserError(f"{self.path}: no subject has the {name} '{value}'. {hint}")
            chosen &= {subject for subject in column if _plain(column[subject]) in map(_plain, values)}
        return chosen


def _plain(value: str) -> str:
    return spelling(value).removesuffix(".0").removesuffix(",0")

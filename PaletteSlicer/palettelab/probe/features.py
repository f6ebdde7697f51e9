"""Numbers for each visit of each subject, and what was left out on the way."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from palettelab.data.case_names import split_visit
from palettelab.files.tables import spelling

_FRILLS = re.compile(
    r"^(ses-)?(((ses|session|visit|tp|time-?point|mr|v)[_ -]?)?0*(?=\d))?"  # `visit02` is session 2
    r"|(?<=[a-z])[_ -]|(?<=\d{4})-|(?<=\d{4}-\d\d)-"  # `week-4` and dates are the same without dashes
)


class Visit(NamedTuple):
    """Without a session, it stands for all of the subject's visits."""

    subject: str
    session: str = ""

    @classmethod
    def typed(cls, name: str, session: str = "") -> "Visit":
        """Names such as `sub-01_ses-2`, `p01_visit2` and FreeSurfer's `p01_b.long.p01` hold the session."""
        name, _, base = name.partition(".long.")
        if found := re.fullmatch(r"(.+?)[_/]ses-([^\W_]+).*", name):
            name, session = found[1], session or found[2]
        elif base:
            name, session = base, session or name
        else:
            name, visit = split_visit(name)
            session = visit or session
        return cls(name, _FRILLS.sub("", spelling(session)))

    def __str__(self) -> str:
        return f"{self.subject} ses-{self.session}" if self.session else self.subject


@dataclass(frozen=True)
class LeftOut:
    kind: Literal["subject", "session", "column"]
    name: str
    source: str
    """The features, or the target."""
    reason: str


@dataclass(frozen=True)
class Features:
    """`values` has a row for each visit, with NaN for a gap."""

    visits: list[Visit]
    columns: list[str]
    values: np.ndarray
    dropped: dict[str, str] = field(default_factory=dict)
    """The reason for each column that is no feature."""
    absent: dict[Visit, str] = field(default_factory=dict)
    """The reason, where one is known, for a visit without a row."""

    def without(self, reasons: dict[str, str]) -> "Features":
        kept = [at for at, column in enumerate(self.columns) if column not in reasons]
        columns, dropped = [self.columns[at] for at in kept], self.dropped | reasons
        return replace(self, columns=columns, values=self.values[:, kept], dropped=dropped)

    def sessions(self) -> dict[str, set[str]]:
        """Of each subject who has a usable row."""
        sessions = defaultdict(set)
        for at in self._usable():
            sessions[self.visits[at].subject].add(self.visits[at].session)
        return sessions

    def reasons(self) -> dict[str, str]:
        """Why a subject has no usable row, should that be so."""
        reasons = {visit.subject: "over half of the values are missing" for visit in self.visits}
        return reasons | {visit.subject: why for visit, why in self.absent.items()}

    def rows(self, visits: Sequence[Visit]) -> np.ndarray:
        """The mean, where a visit has several scans."""
        places = defaultdict(list)
        for at in self._usable():
            places[self.visits[at]].append(at)
        values = np.full((len(visits), self.values.shape[1]), np.nan)
        for row, visit in enumerate(visits):
            if own := places.get(visit) or places.get(Visit(visit.subject)):
                values[row] = self.values[own].mean(0)
        return values

    def _usable(self) -> np.ndarray:
        """The rows with at least half of the values that anyone has."""
        known = ~np.isnan(self.values)
        return np.flatnonzero(known.sum(1) >= max(known.any(0).sum() / 2, min(1, known.shape[1])))

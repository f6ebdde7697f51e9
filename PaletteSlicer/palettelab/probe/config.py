"""The probe file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from palettelab.data.config import (
    File,
    Listed,
    Names,
    Seeds,
    Settings,
    Share,
    as_share,
    folder_of,
    items,
    one_of,
)
from palettelab.files.tables import column_name, spelling
from palettelab.files.text import typed_path
from palettelab.probe.encoders.choice import EncoderChoice
from palettelab.probe.preprocess.settings import Preprocessing
from palettelab.probe.protocol import Protocol

Kind = Literal["auto", "classes", "number"]
Measure = Literal["thickness", "area", "volume"]
Fraction = Annotated[float, BeforeValidator(as_share), Field(gt=0, le=1)]
Files = Annotated[tuple[File, ...], BeforeValidator(lambda given: _as_list(given or []))]


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _named(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in pairs:
        if spelling(name) in map(spelling, named):
            raise ValueError(f"two entries are called '{name}'. Write each as NAME: ENTRY")
        named[name] = value
    return named


class People(Settings):
    """The table that has the targets."""

    table: File
    subject: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, given: Any) -> Any:
        return {"table": given} if isinstance(given, str) else given


class Ready(Settings):
    """Features that need no extraction: tables side by side, or FreeSurfer's folder of subjects."""

    table: Files = ()
    subject: str | None = None
    freesurfer: File | None = None
    atlas: Annotated[Names, Field(min_length=1)] = ("desikan",)
    measures: Annotated[tuple[Annotated[Measure, one_of(Measure)], ...], Listed] = ("thickness", "area")
    columns: Names = ()
    exclude: Names = ()

    @model_validator(mode="before")
    @classmethod
    def _paths_alone(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, str) and typed_path(folder_of(info), given).is_dir():
            return {"freesurfer": given}
        return {"table": given} if isinstance(given, str | list) else given

    @model_validator(mode="after")
    def _one_source(self) -> "Ready":
        if bool(self.table) == bool(self.freesurfer):
            raise ValueError("give either a table or a freesurfer folder")
        if self.table and self.model_fields_set & {"atlas", "measures"}:
            raise ValueError(
                "atlas and measures are for a freesurfer folder. Choose from a table with columns"
            )
        return self


class DatasetSettings(Settings):
    participants: People | None = None
    targets: dict[str, Annotated[Kind, one_of(Kind)]] = {}
    group_by: str | None = None
    features: dict[str, Ready] = {}
    cohort: File | None = None
    contrast: str | None = None
    encoders: dict[str, EncoderChoice] = {}
    preprocessing: dict[str, Preprocessing] = {}
    variants: Annotated[int, Field(ge=0, le=20)] = 2
    reference: str | None = None

    @field_validator("targets", mode="before")
    @classmethod
    def _kinds(cls, given: Any) -> Any:
        entries = [given] if isinstance(given, dict) else items(given)
        kinds = [entry if isinstance(entry, dict) else {str(entry): None} for entry in entries]
        return _named((column_name(name), kind or "auto") for entry in kinds for name, kind in entry.items())

    @field_validator("features", mode="before")
    @classmethod
    def _named_by_file(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return _named(given.items())
        entries = [
            entry if isinstance(entry, dict) else {typed_path(Path(), str(entry)).stem: entry}
            for entry in _as_list(given or [])
        ]
        return _named(pair for entry in entries for pair in entry.items())

    @field_validator("encoders", "preprocessing", mode="before")
    @classmethod
    def _named_by_themselves(cls, given: Any, info: ValidationInfo) -> Any:
        model = EncoderChoice if info.field_name == "encoders" else Preprocessing
        pairs: list[tuple[str, Any]] = []
        for entry in [given] if isinstance(given, dict) else items(given):
            if isinstance(entry, dict) and not set(map(column_name, entry)) <= set(model.model_fields):
                pairs += [(name, name if value is None else value) for name, value in entry.items()]
            else:
                pairs.append((model.model_validate(entry, context=info.context).name, entry))
        return _named(pairs)

    def lacks(self) -> str | None:
        if not (self.participants or self.cohort):
            return "participants: this setting is required"
        if not self.targets:
            return "targets: name the columns to predict, as in [sex, age]"
        if self.encoders and not self.cohort:
            return "encoders need a cohort of scans"
        if not (self.features or self.encoders):
            return "there is nothing to probe. Give features, or a cohort and encoders"
        return None


class ProbeFile(DatasetSettings):
    """A dataset's setting that is given at the top serves all `datasets` that do not have their own."""

    format_version: Literal["1"] = "1"
    title: str | None = None
    datasets: dict[str, DatasetSettings] = {}
    seeds: Annotated[Seeds, Field(min_length=1, max_length=100)] = tuple(Protocol.seeds)
    folds: Annotated[int, Field(ge=2, le=20)] = Protocol.folds
    held_out: Annotated[Share, Field(le=0.5)] = Protocol.held_out
    fractions: Annotated[tuple[Fraction, ...], Listed, Field(max_length=50)] = tuple(Protocol.fractions)
    trees: Annotated[int, Field(ge=1, le=5000)] = Protocol.trees
    permutations: Annotated[int, Field(ge=99, le=999_999)] = Protocol.permutations

    @model_validator(mode="after")
    def _complete(self) -> "ProbeFile":
        for name, dataset in self.each("").items():
            if lack := dataset.lacks():
                raise ValueError(f"datasets, {name}, {lack}" if self.datasets else lack)
        return self

    @property
    def protocol(self) -> Protocol:
        fractions = sorted({*self.fractions, 1.0})
        return Protocol(self.seeds, self.folds, self.held_out, fractions, self.trees, self.permutations)

    def each(self, only_name: str) -> dict[str, DatasetSettings]:
        shared = {
            key: getattr(self, key) for key in self.model_fields_set & set(DatasetSettings.model_fields)
        }
        return {
            name: own.model_copy(update={k: v for k, v in shared.items() if k not in own.model_fields_set})
            for name, own in (self.datasets or {only_name: DatasetSettings()}).items()
        }

"""One entry under `preprocessing` in a probe file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PrivateAttr, ValidationInfo, model_validator

from palettelab.data.config import File, Settings, folder_of
from palettelab.files import suggest
from palettelab.files.images import image_ending
from palettelab.files.tables import column_name
from palettelab.files.text import typed_path

PROGRAMS = {"turboprep": "TurboPrep", "brainiac": "BrainIAC's pipeline", "cat12": "CAT12"}
SUBJECT, SCAN = "{subject}", "{scan}"
_NOTHING = {"n4": False, "registration": False, "mask": "none", "whitestripe": False}
_BUILT_IN = {*_NOTHING, "template", "template_mask"}


def _mask(given: Any, info: ValidationInfo) -> Any:
    word = column_name(str(given))
    word = {"true": "template", "yes": "template", "on": "template"}.get(word, word)
    word = {"false": "none", "no": "none", "off": "none"}.get(word, word)
    if word in ("template", "labels", "none"):
        return word
    if SUBJECT not in str(given) and SCAN not in str(given):
        raise ValueError(f"expected template, labels, none, or a path with {SUBJECT} or {SCAN} in it")
    return typed_path(folder_of(info), str(given))


def _program(given: Any) -> Any:
    if given is None or image_ending(Path(str(given))):
        return given
    if (name := column_name(str(given)).replace("_", "")) not in PROGRAMS:
        raise ValueError(f"'{given}' is neither a program nor an image's name. {suggest(name, PROGRAMS)}")
    return name


def _arguments(given: Any) -> Any:
    if isinstance(given, str):
        raise ValueError(
            "expected a list of arguments, as [apptainer, run, tool.sif], since no shell runs it"
        )
    # To YAML, {image} without quotes is a mapping.
    return [f"{{{next(iter(a))}}}" if isinstance(a, dict) and len(a) == 1 else a for a in given or ()]


class Preprocessing(Settings):
    """The built-in approximation with its switches, or what to `read` in a `folder` or after a `command`."""

    n4: bool = True
    registration: bool = True
    template: File | None = None
    template_mask: File | None = None
    mask: Annotated[Literal["template", "labels", "none"] | Path, BeforeValidator(_mask)] = "template"
    whitestripe: bool = True
    read: Annotated[str | None, BeforeValidator(_program)] = None
    folder: File | None = None
    command: Annotated[tuple[str, ...], BeforeValidator(_arguments)] = ()
    _home: Path = PrivateAttr(default_factory=Path)

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return {} if given is None else given
        known = {"none": _NOTHING, "builtin": {}}
        if (name := column_name(given).replace("_", "")) in PROGRAMS:
            return {"read": name}
        if name not in known:
            raise ValueError(f"there is no preprocessing '{given}'. {suggest(given, ['none', 'built-in'])}")
        return known[name]

    @model_validator(mode="after")
    def _is_one_kind(self, info: ValidationInfo) -> "Preprocessing":
        self._home = (folder_of(info) if info.context else self._home).absolute()
        if self.read and bool(self.folder) == bool(self.command):
            raise ValueError(
                f"give either the folder with the outputs of {self.read}, or a command that makes them"
            )
        if not self.read and (self.folder or self.command):
            raise ValueError(f"say what to read: {', '.join(PROGRAMS)}, or the name of the image")
        if self.read and (switches := sorted(self.model_fields_set & _BUILT_IN)):
            raise ValueError(f"{switches[0]} is for the built-in steps, and outputs are read as they are")
        if self.command and not any("{image}" in word or "{input}" in word for word in self.command):
            raise ValueError("the command needs {image} or {input} among its arguments")
        if (self.template or self.template_mask) and not self.uses_template:
            raise ValueError("a template is of no use without registration or its mask")
        return self

    @property
    def home(self) -> Path:
        """The probe file's folder, in which a command runs."""
        return self._home

    @property
    def name(self) -> str:
        """For an entry that has no name of its own."""
        return self.read or ("built-in" if self.is_built_in else "none")

    @property
    def is_built_in(self) -> bool:
        return not self.read and (self.n4 or self.registration or self.whitestripe or self.mask != "none")

    @property
    def uses_template(self) -> bool:
        return not self.read and (self.registration or self.mask == "template")

    @property
    def gives_grey_matter(self) -> bool:
        return self.read == "cat12"

    def describe(self) -> str:
        if self.read:
            made = (
                f"the outputs of {PROGRAMS[self.read]}"
                if self.read in PROGRAMS
                else f"the images {self.read}"
            )
            return made + (f", made by `{' '.join(self.command)}`" if self.command else ", read as they are")
        if not self.is_built_in:
            return "the scans as they are"
        template = self.template.name if self.template else "the MNI152 template"
        masks = {
            "template": f"the brain mask of {template}, fitted affinely",
            "labels": "the labels as a mask",
        }
        steps = {
            "N4 bias correction": self.n4,
            f"rigid alignment to {template}": self.registration,
            masks.get(str(self.mask), "each subject's own brain mask"): self.mask != "none",
            "WhiteStripe normalisation": self.whitestripe,
        }
        return (
            f"a built-in approximation on SimpleITK ({'; '.join(step for step, on in steps.items() if on)})"
        )

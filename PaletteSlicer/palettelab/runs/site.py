"""The site file: what one cluster needs to be told about a job."""

import math
import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator, model_validator

from palettelab.data.config import Settings, folder_of

_MINUTES = {"d": 1440, "h": 60, "m": 1, "s": 1 / 60}
_MEGABYTES = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}
_NUMBER = r"\d+(?:\.\d+)?"
_SBATCH_NAMES = {"mem": "memory", "cpus-per-task": "cpus", "gpus-per-node": "gpus", "gpus-per-task": "gpus"}
_SET_HERE = "array dependency error hold job-name no-requeue nodes ntasks ntasks-per-node output signal wait"


class Site(Settings):
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpus: str | None = "gpu:1"
    """For each job, as Slurm's generic resource; None to train on the CPU."""
    cpus: Annotated[int, Field(ge=1)] = 4
    memory: int | None = 32 * 1024
    """In megabytes; None leaves it to the cluster."""
    time: int = 240
    """In minutes, after which a job is requeued."""
    requeues: Annotated[int, Field(ge=0)] = 50
    max_jobs: Annotated[int, Field(ge=1)] | None = None
    setup: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    """The words of the command; none for the Python that submits."""
    options: dict[str, str | bool] = Field(default_factory=dict)

    @field_validator("account", "partition", "qos", "constraint", mode="before")
    @classmethod
    def _one_line(cls, given: Any) -> Any:
        if isinstance(given, list):
            given = ",".join(map(str, given))
        if isinstance(given, str) and not given.strip().isprintable():
            raise ValueError("expected one line of text")
        return given

    @field_validator("gpus", mode="before")
    @classmethod
    def _gres(cls, given: Any) -> str | None:
        text = re.sub(r"(?i)^(--)?(gres=)?gpu(:|$)", "", re.sub(r"\s*:\s*", ":", str(given).strip())) or "1"
        found = re.fullmatch(r"(?:([\w.-]+):)?(\d+)|([\w.-]*[A-Za-z][\w.-]*)", text)
        if given is None or not found or text.lower() in ("yes", "true"):
            raise ValueError("expected a count such as 1, a type such as a100:1, or 0 to train on the CPU")
        kind, count = found[1] or found[3], int(found[2] or 1)
        if count == 0 or text.lower() in ("none", "no", "false"):
            return None
        return f"gpu:{kind}:{count}" if kind else f"gpu:{count}"

    @field_validator("memory", mode="before")
    @classmethod
    def _megabytes(cls, given: Any) -> int | None:
        if given is None:
            return None
        found = re.fullmatch(rf"({_NUMBER})\s*([kmgt])(i?b)?", str(given).strip().lower())
        if not found or not float(found[1]):
            raise ValueError(f"expected an amount with its unit, such as 32G or 8000M, not '{given}'")
        return math.ceil(float(found[1]) * _MEGABYTES[found[2]])

    @field_validator("time", mode="before")
    @classmethod
    def _minutes(cls, given: Any) -> int:
        text, minutes = str(given).strip().lower(), 0.0
        part = rf"({_NUMBER})\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
        if text.isdecimal():
            minutes = int(text)
        elif re.fullmatch(f"({part})+", text):
            minutes = sum(float(count) * _MINUTES[unit[0]] for count, unit in re.findall(part, text))
        elif re.fullmatch(r"\d+-\d+(:\d+){0,2}|\d+:\d+:\d+", text):
            counts = re.split("[-:]", text if "-" in text else f"0-{text}")
            minutes = sum(int(count) * unit for count, unit in zip(counts, _MINUTES.values(), strict=False))
        elif re.fullmatch(r"\d+:\d+", text):
            raise ValueError(f"'{text}' could be hours or minutes. Write {text}:00 or 00:{text}")
        if not minutes:
            raise ValueError(f"expected a time such as 4h, 12:00:00 or 1-00:00:00, not '{given or ''}'")
        return math.ceil(round(minutes, 6))

    @field_validator("setup", mode="before")
    @classmethod
    def _lines(cls, given: Any) -> Any:
        if isinstance(given, list) and any(isinstance(line, dict) for line in given):
            raise ValueError("put quotes around a line that holds ': '")
        return given.splitlines() if isinstance(given, str) else given or ()

    @field_validator("python", mode="before")
    @classmethod
    def _words(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str) or not given.strip():
            return given or ()

        def placed(path: str) -> Path:
            # Pathlib's `expanduser` fails on the home of a user whom only the cluster knows.
            return folder_of(info).absolute() / os.path.expanduser(path)  # noqa: PTH111

        program, *arguments = [given] if "/" in given and placed(given).is_file() else shlex.split(given)
        return (str(placed(program)) if "/" in program else program, *arguments)

    @field_validator("options", mode="before")
    @classmethod
    def _options(cls, given: Any) -> dict[str, str | bool]:
        """Given as settings, or as they are typed after sbatch."""
        if not isinstance(given, dict):
            typed = " ".join(map(str, given)) if isinstance(given, list) else given or ""
            given, name = {}, None
            for word in shlex.split(typed.replace("#SBATCH", "")):
                if word.startswith("--"):
                    name, _, value = word.partition("=")
                    given[name] = value
                elif name and not given[name] and not word.startswith("-"):
                    given[name] = word
                else:
                    raise ValueError(f"expected long options such as --mail-type=END, not '{word}'")
        options: dict[str, str | bool] = {}
        for key, value in given.items():
            name, text = str(key).strip().lstrip("-").replace("_", "-").lower(), str(value or "true")
            if not re.fullmatch(r"[a-z][a-z-]+", name) or isinstance(value, list | dict):
                raise ValueError(f"'{key}' needs sbatch's long name and one value, as in mail-type: END")
            if not text.isprintable():
                raise ValueError(f"'{key}' needs one line of text")
            setting = "gpus" if name == "gres" and "gpu" in text else _SBATCH_NAMES.get(name, name)
            if setting in cls.model_fields:
                raise ValueError(f"give '{key}' as the setting '{setting}'")
            if name in _SET_HERE.split():
                raise ValueError(f"palettelab sets '{key}' itself. Remove it")
            if value is not False and text.lower() != "false":
                options[name] = text.lower() == "true" or text
        return options

    @model_validator(mode="after")
    def _one_memory_request(self) -> "Site":
        if self.memory_is_an_option and "memory" in self.model_fields_set and self.memory:
            raise ValueError("give `memory` or a mem-per option, not both")
        return self

    @property
    def memory_is_an_option(self) -> bool:
        return any(name.startswith("mem-per-") for name in self.options)

"""A step that names its code by import path: the user's own, TorchIO's or MONAI's."""

import ast
import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator
from torch import Tensor

from palettelab.augment.foreign import as_tensor, run_monai, run_torchio, seeded, takes
from palettelab.augment.transform import Context, Transform
from palettelab.files import UserError

_TRUTHS = {"true": "True", "yes": "True", "false": "False", "no": "False"}
_MONAI_MOVERS = tuple(f"monai.transforms.{group}" for group in ("spatial", "croppad"))


class Call(Transform):
    """Runs a function or a transform class, named by its import path, on each sample."""

    name = "call"
    path: str = Field(pattern=r"^\w+([.:]\w+)+$", description="Such as `torchio.RandomGhosting`.")
    arguments: dict[str, Any] = Field(
        {}, description="Keywords for the class, or for each call of the function."
    )
    moves: bool = Field(
        False, description="Whether code of your own moves voxels, and so returns labels too."
    )
    _folder: Path | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        if isinstance(given, dict) and (odd := [key for key in given if not key.isidentifier()]):
            raise ValueError(f"'{odd[0]}' is not a keyword. Write a pair as [1, 2]")
        return _typed(given or {})

    @model_validator(mode="after")
    def _beside_the_file(self, info: ValidationInfo) -> "Call":
        if folder := (info.context or {}).get("folder"):
            self._folder = folder.resolve()
        return self

    def resolve(self) -> Any:
        """Import the code, whose module may lie beside the recipe's file. Reading a recipe never does."""
        if self._folder and str(self._folder) not in sys.path:
            sys.path.append(str(self._folder))
        with self._blamed("cannot be imported"):
            self._require_own_module()
            target = pkgutil.resolve_name(self.path)
        if not callable(target):
            raise UserError(f"The step '{self.path}' is not a function or a transform class.")
        return target

    def _require_own_module(self) -> None:
        """Python knows one module by a name, so another recipe's, or a package, could stand in for ours."""
        name = self.path.replace(":", ".").split(".")[0]
        if self._folder and (beside := PathFinder.find_spec(name, [str(self._folder)])) and beside.origin:
            loaded = getattr(import_module(name), "__file__", None)
            if not loaded or not Path(loaded).samefile(beside.origin):
                raise UserError(
                    f"the name of {beside.origin} is taken by {loaded or 'Python'}. Rename the file"
                )

    @property
    def moves_voxels(self) -> bool:
        # These are filed as spatial, but put every voxel back where it was.
        if self._derives_from("torchio.", "Anisotropy") or self._derives_from("monai.", "LowResolution"):
            return False
        if self._derives_from("torchio."):
            return not self._derives_from("torchio.transforms.intensity_transform")
        return self.moves or self._derives_from(_MONAI_MOVERS) or self._derives_from("monai.", "Deform")

    @property
    def code_digest(self) -> str:
        """Changes with the file that defines the code, so that an edit is not taken for a finished run."""
        with suppress(TypeError, OSError):
            return hashlib.sha256(Path(inspect.getfile(self.resolve())).read_bytes()).hexdigest()
        return ""

    def apply(
        self, image: Tensor, labels: Tensor | None, seed: int, context: Context
    ) -> tuple[Tensor, Tensor | None]:
        """One sample [C, *space] and its labels [1, *space]. The code gets copies, on the CPU."""
        mask = torch.zeros_like(image[:1], dtype=torch.uint8) if labels is None else labels
        with seeded(seed % 2**32), self._blamed("failed"):
            made, moved = self._run(image.cpu().clone(), mask.cpu().clone(), seed % 2**32, context)
            made, moved = map(as_tensor, (made, moved))
        if made.shape != image.shape or moved.shape != mask.shape:
            raise UserError(
                f"The step '{self.path}' changed the shape {list(image.shape)} to {list(made.shape)}."
            )
        if not made.isfinite().all():
            raise UserError(f"The step '{self.path}' gave NaN or infinite voxels.")
        if labels is not None and self.moves_voxels:
            labels = moved.to(labels).contiguous()
        return made.to(image).contiguous(), labels

    def _run(self, image: Tensor, labels: Tensor, seed: int, context: Context) -> tuple[Any, Any]:
        is_class = inspect.isclass(target := self.resolve())
        arguments = {
            key: tuple(value) if isinstance(value, list) else value for key, value in self.arguments.items()
        }
        affine = np.diag([*context.spacing, 1, 1][:4])
        if self._derives_from("torchio."):
            return run_torchio(target(**arguments) if is_class else target, image, labels, affine)
        if self._derives_from("monai.transforms", "MapTransform"):
            return run_monai(target, arguments, image, labels, seed, self.moves_voxels)
        if self.moves_voxels and not self.moves:
            raise UserError(f"it would leave the labels behind. Use its dictionary form, {self.path}d")
        work = target(**arguments) if is_class else partial(target, **arguments)
        if hasattr(work, "set_random_state"):
            work.set_random_state(seed)
        result = work(image, labels=labels) if takes(work, "labels") else work(image)
        if isinstance(result, tuple) != self.moves:
            raise UserError(
                "it must return (image, labels) with `moves: true`, and otherwise the image alone"
            )
        return result if self.moves else (result, labels)

    def _derives_from(self, modules: str | tuple[str, ...], word: str = "") -> bool:
        kind = target if inspect.isclass(target := self.resolve()) else type(target)
        return any(base.__module__.startswith(modules) and word in base.__name__ for base in kind.__mro__)

    @contextmanager
    def _blamed(self, fault: str) -> Iterator[None]:
        try:
            with redirect_stdout(sys.stderr):
                yield
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            raise UserError(f"The step '{self.path}' {fault}: {cause.rstrip('.')}.") from error


def _typed(given: Any) -> Any:
    """Recipe files are read as text, and here no model says which values are numbers or truths."""
    if isinstance(given, dict):
        return {key: _typed(value) for key, value in given.items()}
    if isinstance(given, list | tuple):
        return [_typed(value) for value in given]
    if isinstance(given, str):
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(_TRUTHS.get(given.lower(), given))
            return _typed(value) if isinstance(value, tuple) else value
    return given

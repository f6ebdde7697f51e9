"""Segmentation that survives a change of scanner contrast.

Importing the package loads nothing heavy: each name is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from palettelab.files import UserError

# Bound here, after its subpackage, so that `palettelab.ngf` is the function whatever is imported later.
from palettelab.ngf import ngf

if TYPE_CHECKING:
    from palettelab.augment.foreground import normalise
    from palettelab.augment.recipes import recipe
    from palettelab.data.volume import Volume, read
    from palettelab.metrics import score
    from palettelab.texture.variants import variant

__version__ = "0.4.0"
__all__ = ["UserError", "Volume", "ngf", "normalise", "read", "recipe", "score", "variant"]

_HOMES = {
    "Volume": "data.volume",
    "read": "data.volume",
    "recipe": "augment.recipes",
    "score": "metrics",
    "normalise": "augment.foreground",
    "variant": "texture.variants",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'palettelab' has no attribute {name!r}")
    return getattr(import_module(f"palettelab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

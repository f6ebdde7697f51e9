"""What a scan's name says about which of a model's channels it is."""

import re
from collections.abc import Sequence
from pathlib import Path

from palettelab.files.errors import UserError
from palettelab.files.images import image_stem


def channels_named(name: str, channels: Sequence[str]) -> list[str]:
    """The channels that the name spells most fully: `ce-gad_T1w` rather than `T1w`."""
    named = [channel for channel in channels if set(_words(channel)) <= set(_words(name))]
    return [channel for channel in named if len(_words(channel)) == max(len(_words(one)) for one in named)]


def case_named(name: str, channel: str) -> list[str]:
    """What the names of one case's channels share."""
    return [word for word in _words(name) if word not in _words(channel)]


def require_in_order(images: Sequence[Path], channels: Sequence[str]) -> None:
    """Channels in the wrong order give a wrong mask without any error, so names that show it are refused."""
    order = f"Give one case's {', '.join(channels)} in that order, or a cohort."
    if len(images) != len(channels):
        raise UserError(f"{images[0]}: the model takes {len(channels)} channels, not {len(images)}. {order}")
    for image, channel in zip(images, channels, strict=True):
        if channel not in (channels_named(image_stem(image), channels) or channels):
            raise UserError(f"{image}: by its name this is not the model's {channel} channel. {order}")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())

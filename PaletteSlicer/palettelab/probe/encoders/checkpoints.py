"""Finding a published encoder's checkpoint, and taking its tensors without running any of its code."""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from palettelab.files import UserError
from palettelab.probe.encoders.choice import HUB, PUBLISHED, Kind

FOLDS = 5
ENDINGS = (".safetensors", ".ckpt", ".pth", ".pt", ".tar", ".bin")
_HOLDERS = ("state_dict", "model_state_dict", "model")
_DAMAGE = (
    pickle.UnpicklingError,
    SafetensorError,
    RuntimeError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
)


def find_checkpoints(kind: Kind, places: Sequence[str]) -> list[Path]:
    """The files that the user's files, folders and hub addresses stand for."""
    return [path for place in places for path in _found(kind, place)]


def _found(kind: Kind, place: str) -> list[Path]:
    if place.startswith(HUB):
        return _from_hub(kind, place)
    path = Path(place)
    if path.is_dir():
        return [path / name for name in _among(kind, place, [entry.name for entry in path.iterdir()])]
    if not path.is_file():
        raise _absent(kind, place, "no such file")
    return [path]


def _among(kind: Kind, place: str, names: Sequence[str]) -> list[str]:
    """The one checkpoint among the names or, for AnatCL, one for each fold."""
    names = sorted(name for name in names if name.lower().endswith(ENDINGS) and not name.startswith("."))
    if not kind.startswith("anatcl"):
        if len(names) > 1:
            raise UserError(f"{place}: holds several checkpoints. Name one of {', '.join(names)}.")
        if not names:
            raise _absent(kind, place, "holds no checkpoint")
        return names
    other = "local" if kind == "anatcl-global" else "global"
    folds = [[n for n in names if re.search(rf"fold{k}\D", n) and other not in n] for k in range(FOLDS)]
    if wrong := [f"fold{k}" for k, found in enumerate(folds) if len(found) != 1]:
        raise _absent(kind, place, f"needs exactly one file for {', '.join(wrong)}")
    return [found[0] for found in folds]


def _from_hub(kind: Kind, address: str) -> list[Path]:
    import huggingface_hub as hub

    parts = address.removeprefix(HUB).strip("/").split("/", 2)
    repository = "/".join(parts[:2])
    try:
        names = parts[2:] or _among(kind, address, hub.list_repo_files(repository))
        return [Path(hub.hf_hub_download(repository, name)) for name in names]
    except UserError:
        raise
    except Exception as error:  # each release of the client has another library's errors
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise _absent(kind, address, f"could not be fetched ({cause})") from None


def _absent(kind: Kind, place: str, cause: str) -> UserError:
    return UserError(
        f"{place}: {cause}. The authors of {PUBLISHED[kind].title} publish {PUBLISHED[kind].weights}."
    )


class _Ignored:
    """Stands in for a class or function that a checkpoint names, which is thus never imported or called."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _Mapping:
    """The same for a kind of dictionary, since torch fills only its own kinds."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A network's tensors. A training's options, scores and estimators beside them are passed over."""
    try:
        content: Any = load_file(path) if path.suffix.lower() == ".safetensors" else _unpickled(path)
    except _DAMAGE:
        raise UserError(
            f"{path}: damaged, not a checkpoint, or not readable without running its code. "
            "Download it again, or give its tensors as a .safetensors file."
        ) from None
    content = content if isinstance(content, dict) else {}
    held = next((content[key] for key in _HOLDERS if isinstance(content.get(key), dict)), content)
    return {str(key).removeprefix("module."): v for key, v in held.items() if isinstance(v, Tensor)}


def _unpickled(path: Path) -> Any:
    is_archive = zipfile.is_zipfile(path)  # as all are since torch 1.6
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_archive else []
    stand_ins: Any = [(_Mapping if name.lower().endswith("dict") else _Ignored, name) for name in names]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=is_archive)


def load_strictly(network: nn.Module, path: Path, kind: Kind, prefix: str, unused: str) -> None:
    """Every tensor under `prefix` must be the network's or match `unused`, and none may be missing."""
    tensors = read_tensors(path)
    if any(key.startswith(prefix) for key in tensors):  # or else the encoder was saved alone
        tensors = {key.removeprefix(prefix): v for key, v in tensors.items() if key.startswith(prefix)}
    tensors = {key: value for key, value in tensors.items() if not re.search(unused, key)}
    wanted = network.state_dict()
    shared = [key for key in wanted if key in tensors]
    faults = {
        "missing": [key for key in wanted if key not in tensors],
        "unknown": [key for key in tensors if key not in wanted],
        "of another shape": [key for key in shared if tensors[key].shape != wanted[key].shape],
        "not finite": [key for key in shared if not tensors[key].isfinite().all()],
    }
    if found := [f"{len(keys)} {fault}, as {keys[0]}" for fault, keys in faults.items() if keys]:
        raise _absent(kind, str(path), f"its tensors are not this encoder's ({'; '.join(found)})")
    network.load_state_dict(tensors)

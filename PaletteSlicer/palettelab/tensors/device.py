"""Choosing the device, and naming it."""

import ctypes
import logging
import platform

import torch

from palettelab.files import UserError

log = logging.getLogger(__name__)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def choose_device(name: str = "auto", announce: bool = True) -> torch.device:
    """The named device or, for `auto`, a GPU that can really run a convolution, or else the CPU."""
    automatic = name == "auto"
    if automatic:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError("use auto, cpu, cuda or cuda:N")
        if device.type == "cuda":
            device = torch.device(
                "cuda", torch.cuda.current_device() if device.index is None else device.index
            )
            probe = torch.ones(1, 1, 3, 3, 3, device=device)
            torch.nn.functional.conv3d(probe, probe).item()
    except (RuntimeError, AssertionError) as error:
        problem = f"The device '{name}' cannot be used: {str(error).splitlines()[0].rstrip('.')}."
        if not automatic:
            raise UserError(problem) from None
        log.warning("%s Using the CPU.", problem)
        device = torch.device("cpu")
    if announce:
        log.info("Device: %s", describe_device(device))
    return device


def share_out(names: str, jobs: int | None, most_cpu_jobs: int) -> tuple[list[str], int]:
    """A device for each process that trains at once, and the threads of each.

    `names` is a comma-separated list; `auto` is every GPU, or else the CPU.
    """
    devices = [str(choose_device(name.strip().lower(), announce=False)) for name in names.split(",")]
    if names == "auto" and devices != ["cpu"]:
        devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    cores = torch.get_num_threads()
    jobs = jobs or (min(cores, most_cpu_jobs) if devices == ["cpu"] else len(devices))
    return [devices[job % len(devices)] for job in range(jobs)], max(1, cores // jobs)


def uses_gpu(names: str) -> bool:
    return share_out(names, None, 1)[0] != ["cpu"]


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return f"CPU ({threads} thread{'s' * (threads > 1)})"


def reuse_freed_memory() -> None:
    """Stop glibc from handing a network's buffers back after each step: touching new pages costs a fifth."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_MMAP_THRESHOLD, 2**25), (_TRIM_THRESHOLD, 2**28)):
            ctypes.CDLL(None).mallopt(option, size)


def mixed_precision(device: torch.device) -> torch.autocast:
    """Half precision on a GPU; nothing on the CPU."""
    on_gpu = device.type == "cuda"
    return torch.autocast("cuda" if on_gpu else "cpu", enabled=on_gpu)


def training_precision(device: torch.device) -> torch.autocast:
    """The same, but bfloat16 on a CPU that is built for it."""
    return torch.autocast("cpu") if has_fast_bfloat16(device) else mixed_precision(device)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether this is a CPU with instructions for it. Releases of torch that cannot tell are taken as no."""
    features: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def fits_on(device: torch.device, size: int) -> bool:
    """Whether that many bytes can stay on a GPU and still leave most of it for the network."""
    return device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 4

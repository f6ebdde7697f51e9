"""Finds and installs the packages that the backend needs in Slicer's own Python."""

from importlib import invalidate_caches, metadata
from pathlib import Path

from packaging.requirements import Requirement

import palettelab

REQUIREMENTS = Path(palettelab.__file__).with_name("requirements.txt")
BUNDLED = ("numpy", "scipy", "SimpleITK", "pillow", "pydicom", "vtk")


def installedVersion(name: str) -> str | None:
    """From the package's metadata, so that nothing is imported."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def missingRequirements() -> list[Requirement]:
    invalidate_caches()
    lines = REQUIREMENTS.read_text(encoding="utf-8").splitlines()
    wanted = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return [
        requirement
        for requirement in wanted
        if not requirement.specifier.contains(installedVersion(requirement.name) or "0", prereleases=True)
    ]


def pipArguments(constraints: Path) -> list[str]:
    """Arguments for Python that install the requirements and leave what Slicer ships with as it is."""
    pins = [f"{name}=={version}\n" for name in BUNDLED if (version := installedVersion(name))]
    constraints.write_text("".join(pins), encoding="utf-8")
    return ["-m", "pip", "install", "--requirement", str(REQUIREMENTS), "--constraint", str(constraints)]

"""Finds and installs the packages that the backend needs in Slicer's own Python."""

import sys
from importlib import invalidate_caches, metadata
from pathlib import Path

from packaging.requirements import Requirement

import palettelab

REQUIREMENTS = Path(palettelab.__file__).with_name("requirements.txt")
FOR_DEMO = "nilearn>=0.11"  # as in the `demo` extra
# Those of Slicer's own packages that the backend's, or theirs in turn, ask for.
BUNDLED = (
    *("numpy", "scipy", "SimpleITK", "pillow", "pydicom", "vtk"),
    *("packaging", "pyparsing", "python-dateutil", "setuptools", "six", "typing_extensions"),
    *("requests", "certifi", "charset-normalizer", "idna", "urllib3"),
)
# Slicer for macOS is x86-64, for which the newest torch is 2.2.
CAN_INSTALL = sys.platform != "darwin"


def installedVersion(name: str) -> str | None:
    """From the package's metadata, so that nothing is imported."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def missingPackages(forDemo: bool = False) -> list[str]:
    invalidate_caches()
    lines = [*REQUIREMENTS.read_text(encoding="utf-8").splitlines(), FOR_DEMO * forDemo]
    wanted = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return [
        requirement.name
        for requirement in wanted
        if not requirement.specifier.contains(installedVersion(requirement.name) or "0", prereleases=True)
    ]


def pipArguments(constraints: Path) -> list[str]:
    """Arguments for Python that install the requirements and leave what Slicer ships with as it is."""
    pins = [f"{name}=={version}\n" for name in BUNDLED if (version := installedVersion(name))]
    constraints.write_text("".join(pins), encoding="utf-8")
    return ["-m", "pip", "install", FOR_DEMO, "-r", str(REQUIREMENTS), "--constraint", str(constraints)]

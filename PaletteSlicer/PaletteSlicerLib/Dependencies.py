"""Finds and installs the packages that the backend needs in Slicer's own Python."""

import sys
from importlib import invalidate_caches, metadata
from pathlib import Path

from packaging.requirements import Requirement

import palettelab

REQUIREMENTS = Path(palettelab.__file__).with_name("requirements.txt")
# Those of Slicer's own packages that the backend's, or theirs in turn, ask for.
BUNDLED = (
    *("numpy", "scipy", "SimpleITK", "pillow", "pydicom", "vtk"),
    *("packaging", "pyparsing", "python-dateutil", "setuptools", "six", "typing_extensions"),
    *("requests", "certifi", "charset-normalizer", "idna", "urllib3"),
)
# Slicer for macOS is x86-64, for which the newest torch is 2.2.
CAN_INSTALL = sys.platform != "darwin"
_found: set[str] = set()


def installedVersion(name: str) -> str | None:
    """From the package's metadata, so that nothing is imported."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def missingPackages() -> list[str]:
    """Every click asks, and reading metadata is slow, so what was found once is not looked for again."""
    missing = []
    for line in REQUIREMENTS.read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#") and line not in _found:
            invalidate_caches()
            wanted = Requirement(line)
            if wanted.specifier.contains(installedVersion(wanted.name) or "0", prereleases=True):
                _found.add(line)
            else:
                missing.append(wanted.name)
    return missing


def pipArguments(constraints: Path) -> list[str]:
    """Arguments for Python that install the requirements and leave what Slicer ships with as it is."""
    pins = [f"{name}=={version}\n" for name in BUNDLED if (version := installedVersion(name))]
    constraints.write_text("".join(pins), encoding="utf-8")
    return ["-m", "pip", "install", "-r", str(REQUIREMENTS), "--constraint", str(constraints)]

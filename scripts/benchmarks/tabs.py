"""Times the tabs' actions in a real Slicer, on Linux, and prints Markdown tables.

    .venv/bin/python scripts/benchmarks/tabs.py [PATTERN] [--cpu] [--profile] [--inputs DIR]

It needs `Slicer` and `xvfb-run` on the path, and the public scans in PALETTELAB_TEST_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from inputs import DATA
from tab_inputs import make_inputs

HERE = Path(__file__).resolve().parent
SECONDS_ALLOWED = 900


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="only matching parts, such as 'Preview CT'")
    parser.add_argument(
        "--cpu", action="store_true", help="CPU time in place of wall time, on a busy machine"
    )
    parser.add_argument("--profile", action="store_true", help="say where each freeze over 0.1 s is spent")
    parser.add_argument("--rounds", type=int, default=50, help="rerolls and cases over which to count memory")
    parser.add_argument("--inputs", type=Path, help="keep the inputs here, for the next run")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        inputs = (options.inputs or Path(scratch, "inputs")).resolve()
        if not inputs.exists():
            make_inputs(DATA, inputs)
        given = vars(options) | {"inputs": inputs, "data": DATA, "scratch": scratch, "python": sys.executable}
        command = [
            *("timeout", str(SECONDS_ALLOWED), "xvfb-run", "-a", "-s", "-screen 0 1400x900x24", "Slicer"),
            *(
                "--no-splash",
                "--ignore-slicerrc",
                "--additional-module-paths",
                str(HERE.parents[1] / "PaletteSlicer"),
            ),
            *("--python-script", str(HERE / "tab_actions.py"), "--", json.dumps(given, default=str)),
        ]
        # Settings of its own, and a window that does not yield to every other process.
        variables = {"XDG_CONFIG_HOME": scratch, "SLICER_BACKGROUND_THREAD_PRIORITY": "0"}
        run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        if run.returncode or options.profile or "Traceback" in run.stdout + run.stderr:
            print(run.stdout, run.stderr, file=sys.stderr)
        print(Path(scratch, "tables.md").read_text(encoding="utf-8"))
    return run.returncode


if __name__ == "__main__":
    sys.exit(main())

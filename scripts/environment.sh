# Sourced by the other scripts. `use_environment DIR PIP_ARGUMENT...` makes a virtual environment in the
# project's folder, installs into it whenever the requirements have changed, and puts it on PATH.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_environment() {
  local folder="$ROOT/$1" python="${PYTHON:-python3}" wanted
  shift
  wanted=$(cat "$ROOT/pyproject.toml" "$ROOT/PaletteSlicer/palettelab/requirements.txt" <(echo "$ROOT" "$@") | cksum)
  if ! grep -qsxF "$wanted" "$folder/installed"; then
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed; set PYTHON.")'
    echo "Installing into $folder" >&2
    "$python" -m venv "$folder"
    (cd "$ROOT" && "$folder/bin/python" -m pip install --quiet "$@")
    echo "$wanted" >>"$folder/installed"
  fi
  PATH="$folder/bin:$PATH"
}

# The torch release that the project is tested with.
TORCH="torch==2.13.0"

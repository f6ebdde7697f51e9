import re
from pathlib import Path
from unittest.mock import ANY

import pytest

from palettelab import UserError
from palettelab.data.config import read_config
from palettelab.runs.site import Site


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "site.yaml").write_text(text, encoding="utf-8")
        return read_config(tmp_path / "site.yaml", Site)

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("time: 90", 90),
        ("time: 12:00:00", 720),
        ("time: 0:00:30", 1),
        ("time: 1-00:00:00", 1440),
        ("time: 2-12", 3600),
        ("time: 1-2:30", 1590),
        ("time: 4h", 240),
        ("time: 1.5 Hours", 90),
        ("time: 1h30m", 90),
        ("time: 2 days", 2880),
        ("memory: 32G", 32768),
        ("memory: 1.5 GiB", 1536),
        ("memory: 8000mb", 8000),
        ("memory:", None),
        ("gpus: 1", "gpu:1"),
        ("gpus: 0", None),
        ("gpus: none", None),
        ("gpus: a100", "gpu:a100:1"),
        ("gpus: 2080ti", "gpu:2080ti:1"),
        ("gpus: gpu:V100:2", "gpu:V100:2"),
        ("gpus: --gres=gpu:1", "gpu:1"),
        ("gpus: a100_3g.20gb:1", "gpu:a100_3g.20gb:1"),
        ("account: 007", "007"),
        ("partition: [gpu, scavenger]", "gpu,scavenger"),
        ("setup: module load cuda", ("module load cuda",)),
        ("setup: |\n  a\n  b", ("a", "b")),
        ("python: apptainer exec '/my image.sif' python", ("apptainer", "exec", "/my image.sif", "python")),
        ("python: ~remote/python -u", (ANY, "-u")),
        ("options: {Mail_Type: END, exclusive: , x-y: false}", {"mail-type": "END", "exclusive": True}),
        ("options: [--mail-type END, --exclusive]", {"mail-type": "END", "exclusive": True}),
        ("options: --comment='a b' --gres=lscratch:50", {"comment": "a b", "gres": "lscratch:50"}),
    ],
)
def test_values_are_read_as_people_type_them(read, line, expected):
    assert getattr(read(line), line.partition(":")[0]) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("time: 12:00", "could be hours or minutes"),
        ("time: 0", "expected a time"),
        ("time: 3 months", "expected a time"),
        ("memory: 32", "with its unit"),
        ("gpus: -1", "expected a count"),
        ("gpus:", "expected a count"),
        ("mem: 32G", "Did you mean 'memory'"),
        ('account: "a\\nrm x"', "one line"),
        ('options: {comment: "a\\nrm x"}', "one line"),
        ("options: {job-name: mine}", "sets 'job-name' itself"),
        ("options: {gres: 'gpu:1'}", "as the setting 'gpus'"),
        ("options: -p gpu", "long options"),
        ("options: {mem-per-cpu: 4G}\nmemory: 8G", "not both"),
        ("setup:\n- echo a: b", "put quotes"),
    ],
)
def test_mistakes_are_named(read, line, cause):
    with pytest.raises(UserError, match=f"site.yaml.*{cause}"):
        read(line)


def test_a_python_is_found_beside_the_file(read, tmp_path):
    (tmp_path / "my env").mkdir()
    (tmp_path / "my env" / "python").touch()
    assert read("python: my env/python").python == (str(tmp_path / "my env" / "python"),)


def test_the_example_in_the_docs_is_valid(read):
    page = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text(encoding="utf-8")
    site = read(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert (site.gpus, site.time, len(site.setup)) == ("gpu:1", 720, 2)
    assert all(f"`{name}`" in page for name in Site.model_fields)

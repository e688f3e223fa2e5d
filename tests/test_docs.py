import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}


@pytest.mark.parametrize("name", [name for name, examples in EXAMPLES.items() if examples])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in EXAMPLES[name]:
        exec(example, names)
    assert "du" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
        titles = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert anchor in [
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
        ]


def test_a_method_is_added_as_the_manual_says(tmp_path):
    for name in "dunsup", "tests":
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    steps = re.findall(
        r"```py\n# (\S+)\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.S
    )
    for path, code in steps:
        with (tmp_path / path).open("a") as file:
            file.write(code)
    (tmp_path / "rows.csv").write_text("a\n2\n4\n3\n")
    for line in (
        ["pytest", "tests/test_estimators.py", "-k", "min-max or MinMax or every_public"],
        ["dunsup", "fit", "min-max", "rows.csv", "--top", "100", "--write", "out.csv"],
    ):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run([sys.executable, "-m", *line], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "out.csv").read_text().split() == ["a", "0", "100", "50"]

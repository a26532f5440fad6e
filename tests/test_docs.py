import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert "assert " in EXAMPLES[page]
    (script := tmp_path / "page.py").write_text(EXAMPLES[page], "utf-8")
    runpy.run_path(str(script))


@pytest.mark.parametrize(
    "module", ["idxverify", "cuda_backend", "idxverify.strategies", "idxverify.testing"]
)
def test_the_reference_lists_every_public_name(module):
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))

    assert set(importlib.import_module(module).__all__) <= listed

import importlib
import re
import runpy
from pathlib import Path

import pytest

import cuda_backend

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("IDXVERIFY_SIMULATE", str(int(not cuda_backend.gpu_available())))
    assert "assert " in EXAMPLES[page]
    (script := tmp_path / "page.py").write_text(EXAMPLES[page], "utf-8")
    runpy.run_path(str(script))


@pytest.mark.parametrize(
    "module", ["idxverify", "cuda_backend", "idxverify.strategies", "idxverify.testing"]
)
def test_the_reference_lists_every_public_name(module):
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))

    assert set(importlib.import_module(module).__all__) <= listed


def test_the_readmes_layer_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("IDXVERIFY_SIMULATE", str(int(not cuda_backend.gpu_available())))
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    (script := tmp_path / "layer.py").write_text(code, "utf-8")

    runpy.run_path(str(script))

    assert f"# {capsys.readouterr().out.strip()}" == code.splitlines()[-1]
    assert len(code.splitlines()) <= 15

"""Random kernels against Triton's interpreter, and bugs in the reader that this must catch."""

from collections import Counter

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

from triton_differential import trial

from idxverify.formats.triton import arithmetic, memory

# The attribute to replace, what with, and the first seed that shows it.
BUGS = {
    "nothing wraps": (arithmetic, "_computed", lambda builder, result, fits=False: result, 89),
    "division rounds down": (arithmetic, "_TRUNCATING", {}, 45),
    "loads go unseen": (memory, "Evaluate", lambda _, line: EVALUATE(memory.ZERO, line), 433),
}
EVALUATE = memory.Evaluate


def test_reports_on_random_kernels_agree_with_the_interpreter(tmp_path):
    trials = [trial(seed, tmp_path) for seed in range(30)]

    assert not [wrong for _, wrong in trials if wrong]
    statuses = Counter(status for status, _ in trials)
    assert statuses["proved"] >= 15 and statuses["refuted"] >= 10


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_the_reader_is_caught(bug, monkeypatch, tmp_path):
    module, name, wrong, seed = BUGS[bug]
    monkeypatch.setattr(module, name, wrong)

    assert "it is proved, but" in trial(seed, tmp_path)[1]

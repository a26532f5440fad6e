"""Inductor's output code: as Inductor itself writes it, and with faults planted."""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import idxverify as iv
from idxverify.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
CODE, GUARDS = (EXAMPLES / name for name in ("output_code.txt", "output_code.guards"))
TEXT, FACTS = CODE.read_text("utf-8"), GUARDS.read_text("utf-8").splitlines()


def check(text, facts=FACTS, **options):
    return iv.check_program(iv.read_inductor(text), facts, **options)


def test_the_example_is_proved_under_its_guards_alone():
    report = check(TEXT)

    assert report and len(report.launches) == TEXT.count("async_compile.triton(")
    assert {fault.kind for fault in check(TEXT, []).faults} >= {"overflow"}


def test_guards_of_another_graph_are_refused():
    with pytest.raises(iv.InputError, match="this code's sizes are"):
        check(TEXT, ["s0 >= 2"])


def test_a_log_of_two_graphs_is_refused():
    with pytest.raises(iv.InputError, match="again"):
        iv.read_inductor(TEXT + TEXT)


@pytest.mark.parametrize("statement", ["t = (t, t)", "t = t * t + 1", "t = t" + " + 1" * 600])
def test_text_that_grows_without_end_is_unknown(statement):
    growing = "    t = xindex\n" + f"    {statement}\n" * 40 + "    xmask = "

    assert check(TEXT.replace("    xmask = ", growing, 1)).status == "unknown"


def test_an_executor_gives_the_same_report():
    with ProcessPoolExecutor(2) as pool:
        assert check(TEXT, executor=pool).to_dict() == check(TEXT).to_dict()


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("xindex < xnumel", "xindex <= xnumel", "bounds"),
        ("r0_index < r0_numel", "r0_index <= r0_numel", "bounds"),
        ("tl.program_id(0) * XBLOCK", "tl.program_id(0) // 2 * XBLOCK", "race"),
    ],
)
def test_a_planted_fault_is_refuted_at_a_real_block_size(right, wrong, kind):
    faults = check(TEXT.replace(right, wrong)).faults

    fault = next(fault for fault in faults if fault.kind == kind)
    assert fault.counterexample["XBLOCK"].bit_count() == 1
    assert "tl." in TEXT.splitlines()[fault.line - 1]


def test_what_is_not_modelled_is_unknown_with_its_line():
    text = TEXT.replace("tl.program_id(0)", "tl.mystery(0)", 1)
    line = next(k for k, each in enumerate(text.splitlines(), 1) if "mystery" in each)

    report = check(text)

    assert report.status == "unknown" and f"line {line} is not modelled: tl.mystery" in str(report)


SAVED = {
    "on Windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "in a fence": f"```python\n{TEXT}```\n",
    "from a log": "".join(
        f"V0102 03:04:05 7 codecache.py:9] [0/0] [__output_code] {line}\n"
        for line in ["Output code: ", *TEXT.splitlines(), "Output code written to: a.py"]
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_it_is_read_as_people_save_it(way):
    assert check(SAVED[way])


def test_the_text_is_never_run(tmp_path):
    marker = tmp_path / "ran"

    assert check(f"open({str(marker)!r}, 'w')\n{TEXT}") and not marker.exists()


@pytest.mark.parametrize(
    ("text", "message"), [("x = 1", "Found no launch"), (TEXT[:3000], "not Python"), (b"", "bytes")]
)
def test_other_text_is_refused(text, message):
    with pytest.raises(iv.InputError, match=message):
        iv.read_inductor(text)


def test_the_command_takes_the_guards_from_a_file(capsys):
    assert main(["check", str(CODE), "--facts", str(GUARDS), "--jobs", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["status"] == "proved"
    assert main(["check", str(CODE)]) == 1
    assert "No guards were given" in capsys.readouterr().out


def test_what_inductor_writes_today_is_proved_and_not_with_a_mask_too_wide(tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("triton")
    from inductor_on_cpu import output_code

    def layers(x, table, ids):
        pooled = torch.nn.functional.avg_pool2d(x, 2)
        return pooled.flip(-1), x.permute(0, 2, 1).contiguous().var(-1), table[ids] * 2

    arguments = torch.randn(5, 18, 3000), torch.randn(50, 7), torch.randint(50, (11,))
    text, guards = output_code(layers, arguments, tmp_path)

    assert check(text, guards)
    planted = check(text.replace("xindex < xnumel", "xindex <= xnumel"), guards)
    assert {launch.status for launch in planted.launches} == {"refuted"}

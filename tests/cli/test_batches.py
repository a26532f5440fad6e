import json
import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from idxverify import limits
from idxverify.cli import main
from idxverify.cli.jobs import run_each
from idxverify.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
CLAIMS, DUMP = str(EXAMPLES / "claims.jsonl"), str(EXAMPLES / "split_then_pad.txt")
SCRIPT = str(EXAMPLES / "flatten_or_transpose.txt")
PROVE = [sys.executable, "-m", "idxverify", "prove"]
PROVED, REFUTED, BAD = b'{"claim": "x <= x"}', b'{"claim": "x < 3"}', b"{"
UNKNOWN = b'{"claim": "x*x*x + y*y*y != z*z*z", "assume": "x > 0 and y > 0"}'


@pytest.fixture
def prove(tmp_path, capsys):
    def run(lines, *options):
        (path := tmp_path / "claims.jsonl").write_bytes(b"\n".join(lines))
        status = main(["prove", "--file", str(path), "--json", *options])
        return status, list(map(json.loads, capsys.readouterr().out.splitlines()))

    return run


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_the_example_gives_one_line_for_each_claim(capsys, jobs):
    assert main(["prove", "--file", CLAIMS, "--jobs", jobs]) == 1
    out, err = capsys.readouterr()

    statuses = [line.split(": ")[1] for line in out.splitlines()]
    assert statuses == ["PROVED", "PROVED", "REFUTED", "PROVED", "PROVED"]
    assert "line 3 (tail-needs-no-guard): REFUTED: o * 8 + i < n; at i = " in out
    assert err == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"x > 0", "Not JSON at column 1"),
        (b'["x > 0"]', "not a JSON object"),
        (b'{"Claim": "x > 0"}', 'needs a "claim"'),
        (b'{"claim": "x > 0", "assume": [1]}', "list of strings"),
        (b'{"claim": "x > 0", "id": NaN}', "NaN"),
        (b'{"claim": "x +* 1"}', "Column 4"),
        (b'{"claim": "x > 0", "assume": "x < x"}', "No values meet"),
        (b'{"claim": "x > 0", "id": "caf\xe9"}', "not UTF-8"),
        pytest.param(b"[" * 100_000, "nests too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_reported_and_the_others_go_on(prove, line, message):
    status, results = prove([PROVED, line, REFUTED])

    assert (status, [r["status"] for r in results]) == (2, ["proved", "error", "refuted"])
    assert message in results[1]["error"]


def test_a_line_past_the_limit_counts_as_one(prove, monkeypatch):
    monkeypatch.setattr(limits, "FILE_CHARACTERS", 30)
    _, (long, after) = prove([b" " * 100 + PROVED, PROVED])

    assert "past the limit" in long["error"]
    assert (after["line"], after["status"]) == (2, "proved")


def test_marks_blank_lines_crlf_and_other_keys_change_nothing(prove):
    first = b'\xef\xbb\xbf{"claim": "x <= x", "id": 0, "ms": 1.5, "assume": null}\r'
    _, results = prove([first, b" \r", b'\xef\xbb\xbf{"claim": "x +", "id": {"tile": 8}}\r', b""])

    told = [(r["line"], r["id"], r["status"]) for r in results]
    assert told == [(1, 0, "proved"), (3, {"tile": 8}, "error")]


@pytest.mark.parametrize(
    ("lines", "status"),
    [([PROVED], 0), ([UNKNOWN, PROVED], 3), ([REFUTED, UNKNOWN], 1), ([BAD, REFUTED], 2), ([], 2)],
)
def test_the_exit_status_is_the_worst(prove, lines, status):
    assert prove(lines, "--budget", "0")[0] == status


def test_options_apply_to_every_line(prove):
    lines = [b'{"claim": "n + 1", "assume": "n < 99"}', b'{"claim": "n + 1"}']
    _, results = prove(lines, "--fits", "int8", "--assume", "n >= 0", "--jobs", "2")

    assert [r["status"] for r in results] == ["proved", "refuted"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prove"], "is required"),
        (["prove", "x > 0", "--file", CLAIMS], "not allowed"),
        (["prove", "--file", "missing", "--jobs", "2"], "Cannot read missing"),
        (["prove", "--file", CLAIMS, "--jobs", "0"], "from 1 to"),
        (["prove", "--file", CLAIMS, "--assume", "x +* 1"], "Column 4"),
        (["prove", "--file", CLAIMS, "--fits", "float"], "not an integer type"),
        (["prove", "--file", CLAIMS, "--smtlib"], "needs --json"),
        (["check", "-", "-"], "only once"),
    ],
)
def test_a_fault_of_the_whole_run_is_reported_once(capsys, arguments, message):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count(message)) == ("", 1)


def test_each_of_several_files_gets_the_result_that_it_gets_alone(capsys):
    main(["check", DUMP, "--json"])
    alone = json.loads(capsys.readouterr().out)

    assert main(["check", DUMP, "missing", SCRIPT, "--json", "--jobs", "2"]) == 2
    dump, missing, script = map(json.loads, capsys.readouterr().out.splitlines())
    assert dump == {"file": DUMP} | alone
    assert (missing["status"], script["file"], script["status"]) == ("error", SCRIPT, "proved")


def test_several_files_get_a_line_each(capsys):
    assert main(["check", DUMP, SCRIPT]) == 0
    dump, script = capsys.readouterr().out.splitlines()
    assert dump.startswith(f"{DUMP}: PROVED: T1: if (")
    assert script.startswith(f"{SCRIPT}: PROVED: ")


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_pipe_is_answered_line_by_line_until_its_reader_leaves(jobs):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PROVE, "--file", "-", "--jobs", jobs], bufsize=0, **pipes) as child:
        child.stdin.write(REFUTED + b"\n")
        assert child.stdout.readline().startswith(b"line 1: REFUTED")
        child.stdout.close()
        child.stdin.write(PROVED + b"\n")

        assert (child.stderr.read(), child.wait()) == (b"", 141)


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    ran = subprocess.run([*PROVE, "--file", CLAIMS], stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends it with an error
        while part := file.read(4096):
            shown += part

    assert b"0/5" in shown
    assert len(ran.stdout.splitlines()) == 5


def test_a_worker_that_dies_is_an_error_and_no_hang():
    with pytest.raises(InputError, match="A worker died"):
        run_each(os._exit, [1, 1], 2, print)

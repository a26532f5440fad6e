"""Fuzz one reader. Anything but InputError is a crash. Needs `pip install atheris`.

python tests/fuzz_readers.py notation|c|nvfuser|tvmscript CORPUS_FOLDER -max_total_time=600
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["idxverify"]):
    import idxverify as iv

READERS = {
    "notation": iv.parse,
    "c": lambda text: iv.parse(text, syntax="c"),
    "nvfuser": iv.read_nvfuser,
    "tvmscript": iv.read_tvmscript,
}

if __name__ == "__main__":
    read = READERS[sys.argv.pop(1)]

    def one_input(data):
        with contextlib.suppress(iv.InputError):
            repr(read(data.decode("utf-8", "replace")))

    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()

"""What terminals, logs and chats put around a file's text. Its lines keep their numbers."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Of mpirun, torchrun and Ray, which run one process for each GPU.
_RANK = re.compile(
    r"^(?:\[\d+,\d+\]<std(?:out|err)>:|\[rank\d+\]: ?|\(\w+ pid=\d+\) )", re.MULTILINE
)
_FENCE = re.compile(r"[ \t]*```\w*[ \t]*")
_MAY_BE_CODE = re.compile(r"[\s@)\]]|(?:def|class|for|if|with) .*:|[\w.]+[\[(]|[\w., ]+[-+*/]*=")


def without_log_marks(text: str) -> str:
    return _RANK.sub("", _COLOUR.sub("", text))


def is_fence(line: str) -> bool:
    return bool(_FENCE.fullmatch(line.rstrip("\r\n")))


def without_prose(lines: list[str], sign_of_code: str) -> list[str]:
    """Fences go. So do the sentences outside them, unless something out there has the sign."""
    inside, outside = False, []
    for number, line in enumerate(lines):
        if is_fence(line):
            inside = not inside or line.strip() != "```"
        elif not inside:
            outside.append(number)
    has_prose = any(map(is_fence, lines)) and not any(
        re.search(sign_of_code, lines[number]) for number in outside
    )
    prose = {number for number in outside if has_prose and not _MAY_BE_CODE.match(lines[number])}
    return ["" if is_fence(line) or number in prose else line for number, line in enumerate(lines)]

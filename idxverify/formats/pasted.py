"""What terminals, logs and chats put around a file's text. Its lines keep their numbers."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Of mpirun, torchrun and Ray, which run one process for each GPU.
_RANK = re.compile(
    r"^(?:\[\d+,\d+\]<std(?:out|err)>:|\[rank\d+\]: ?|\(\w+ pid=\d+\) )", re.MULTILINE
)
_FENCE = re.compile(r"[ \t]*```\w*[ \t]*")


def without_log_marks(text: str) -> str:
    return _RANK.sub("", _COLOUR.sub("", text))


def is_fence(line: str) -> bool:
    return bool(_FENCE.fullmatch(line.rstrip("\r\n")))


def without_prose(lines: list[str], sign_of_code: str) -> list[str]:
    """Fences go. So does what is outside them, unless it has the sign."""
    inside, is_code = False, []
    for line in lines:
        is_code.append(inside and not is_fence(line))
        inside ^= is_fence(line)
    outside = (line for line, kept in zip(lines, is_code, strict=True) if not kept)
    is_prose = not any(re.search(sign_of_code, line) for line in outside)
    pairs = zip(lines, is_code, strict=True)
    return [
        "" if is_fence(line) or (is_prose and not kept and any(is_code)) else line
        for line, kept in pairs
    ]

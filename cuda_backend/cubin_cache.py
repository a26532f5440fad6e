"""Cubins on disk. A folder that cannot be read or written costs time, and not the result."""

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

_MOST_FILES = 4096
_DIGEST_BYTES = 32


def _path(key: str) -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("IDXVERIFY_CACHE") or caches / "idxverify")
    return folder / "cubins" / f"{hashlib.sha256(key.encode()).hexdigest()}.cubin"


def _sealed(cubin: bytes) -> bytes:
    """With its digest in front, so that a damaged entry is rebuilt and never launched."""
    return hashlib.sha256(cubin).digest() + cubin


def read(key: str) -> bytes | None:
    try:
        entry = _path(key).read_bytes()
    except (OSError, RuntimeError):
        return None
    cubin = entry[_DIGEST_BYTES:]
    return cubin if _sealed(cubin) == entry else None


def write(key: str, cubin: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        (path := _path(key)).parent.mkdir(parents=True, exist_ok=True)
        if len(entries := list(path.parent.glob("*.cubin"))) >= _MOST_FILES:
            for oldest in sorted(entries, key=os.path.getmtime)[: _MOST_FILES // 4]:
                oldest.unlink()
        (draft := path.with_stem(uuid.uuid4().hex)).write_bytes(_sealed(cubin))
        draft.replace(path)

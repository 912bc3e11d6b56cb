"""Where the cassette of a test or a fixture goes: a name that is safe and distinct on every file system."""

import re
from hashlib import sha256
from pathlib import Path, PurePosixPath

FIXTURE_PREFIX = "fixture+"

_MAX_NAME = 80  # bytes, to leave room under Windows's limit on a whole path
_UNSAFE = re.compile(r"[^\w.\[\]=,+-]+")
_PLAIN = re.compile(r"[a-z0-9_][a-z0-9_.\[\]=,+-]*")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def cassette_path(folder: Path, nodeid: str) -> Path:
    """`tests/test_a.py::test_b[c]` becomes `tests/test_a/test_b[c].json` under `folder`."""
    file, _, name = nodeid.partition("::")
    return module_folder(folder, file) / f"{_file_name(name)}.json"


def module_folder(folder: Path, file: str) -> Path:
    parts = PurePosixPath(file.removesuffix(".py")).parts
    return folder.joinpath(*(_marked(part, part) if _is_unsafe_folder(part) else part for part in parts))


def _is_unsafe_folder(name: str) -> bool:
    return bool(re.search(r'[\x00-\x1f<>:"/\\|?*]|[. ]$', name) or _WINDOWS_DEVICE.match(name))


def _file_name(name: str) -> str:
    function, bracket, parameters = name.partition("[")
    readable = function.replace("::", ".") + bracket + parameters
    # Capitals get a hash too: `[A]` and `[a]` would be one file on macOS and Windows.
    plain = _PLAIN.fullmatch(readable) and "." not in function and len(readable) <= _MAX_NAME
    return readable if plain and not _WINDOWS_DEVICE.match(readable) else _marked(readable, name)


def _marked(readable: str, original: str) -> str:
    safe = _UNSAFE.sub("_", readable).strip(".").encode()[:_MAX_NAME].decode(errors="ignore")
    digest = sha256(original.encode(errors="surrogatepass")).hexdigest()[:10]
    return f"{'_' if _WINDOWS_DEVICE.match(safe) else ''}{safe}~{digest}"

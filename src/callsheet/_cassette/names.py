"""Where the cassette of a test or a fixture goes: a name that is safe and distinct on every file system."""

import re
from hashlib import sha256
from pathlib import Path, PurePosixPath

FIXTURE_PREFIX = "fixture+"

_VCRPY_SUFFIXES = (".yaml", ".yml", ".yaml.gz", ".yml.gz", ".json")
_MAX_NAME = 80  # bytes, to leave room under Windows's limit on a whole path
_UNSAFE = re.compile(r"[^\w.\[\]=,+-]+")
_PLAIN = re.compile(r"[a-z0-9_][a-z0-9_.\[\]=,+-]*")
_UNSAFE_IN_FOLDER = re.compile(r'[\x00-\x1f<>:"/\\|?*]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def cassette_path(folder: Path, nodeid: str) -> Path:
    """`tests/test_a.py::test_b[c]` becomes `tests/test_a/test_b[c].json` under `folder`."""
    file, _, name = nodeid.partition("::")
    return module_folder(folder, file) / f"{_file_name(name)}.json"


def spellings_in_vcrpy(path: Path) -> list[Path]:
    """The files that a vcrpy cassette of this name may be."""
    if path.name.lower().endswith(_VCRPY_SUFFIXES):
        return [path, Path(f"{path}.gz")]
    return [Path(f"{path}{suffix}") for suffix in _VCRPY_SUFFIXES]


def module_folder(folder: Path, file: str) -> Path:
    """`tests/test_a.py` becomes `tests/test_a` under `folder`."""
    names = PurePosixPath(file.removesuffix(".py")).parts
    return folder.joinpath(*map(_folder_name, names))


def _folder_name(name: str) -> str:
    if _UNSAFE_IN_FOLDER.search(name) or _WINDOWS_DEVICE.match(name):
        return _with_hash(name, name)
    return name


def _file_name(name: str) -> str:
    function, bracket, parameters = name.partition("[")
    readable = function.replace("::", ".") + bracket + parameters
    # With a dot of its own, a name could be taken for that of a method.
    if "." in function or not _is_plain(readable):
        return _with_hash(readable, name)
    return readable


def _is_plain(name: str) -> bool:
    if len(name) > _MAX_NAME or _WINDOWS_DEVICE.match(name):
        return False
    # Capitals are not plain: `[A]` and `[a]` would be one file on macOS and Windows.
    return _PLAIN.fullmatch(name) is not None


def _with_hash(readable: str, original: str) -> str:
    """What is safe of `readable`, with a hash of `original` to keep it apart from names that look alike."""
    safe = _UNSAFE.sub("_", readable).strip(".")
    safe = safe.encode()[:_MAX_NAME].decode(errors="ignore")
    if _WINDOWS_DEVICE.match(safe):
        safe = f"_{safe}"
    digest = sha256(original.encode(errors="surrogatepass")).hexdigest()[:10]
    return f"{safe}~{digest}"

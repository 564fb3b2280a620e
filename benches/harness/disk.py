"""What a command did to a folder, as the files show it."""

from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    inode: int
    modified_ns: int
    size: int


def stamps(folder: Path) -> dict[str, Stamp]:
    stats = {path.name: path.stat() for path in folder.iterdir()}
    return {name: Stamp(it.st_ino, it.st_mtime_ns, it.st_size) for name, it in stats.items()}


def sizes_of_changed(folder: Path, before: dict[str, Stamp]) -> dict[str, int]:
    """The files that are new, or were written to, since `before`."""
    return {name: now.size for name, now in stamps(folder).items() if before.get(name) != now}


def files_holding(folder: Path, *phrases: str) -> list[Path]:
    def holds_one(path: Path) -> bool:
        content = path.read_bytes()
        return any(phrase.encode() in content for phrase in phrases)

    return [path for path in folder.rglob("*") if path.is_file() and holds_one(path)]

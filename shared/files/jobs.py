"""What `--resume` compares: the flags and inputs that decide a run's result."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from outlearn.errors import OutlearnError


def fingerprints(paths: Iterable[Path | None]) -> list[str]:
    """A digest of each file, and of each file in each folder."""
    digests = []
    for path in filter(None, paths):
        for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if part.is_file():
                with part.open("rb") as file:
                    digests.append(hashlib.file_digest(file, "sha256").hexdigest()[:16])
    return digests


def check_same_job(partial: Path, saved: Mapping[str, Any], job: Mapping[str, Any]) -> None:
    """Refuse to resume work that was begun with other flags or inputs. Both are plain JSON."""
    if changed := sorted(key for key in {*saved, *job} if saved.get(key) != job.get(key)):
        raise OutlearnError(
            f"{partial}: cannot resume, because {', '.join(changed)} changed since it was begun; "
            "restore that, or start again with --force in place of --resume"
        )

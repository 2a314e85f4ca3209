"""Episodes in a journal: the unfinished form of a demonstration file, which opens like a finished one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from outlearn.data.demos import Demos, bill_for_recording
from outlearn.data.episodes import Episodes, concatenate
from outlearn.envs.environment import EnvSpec
from outlearn.envs.spaces import Spaces
from outlearn.errors import OutlearnError
from outlearn.files.journal import Journal, Record, read_journal
from outlearn.files.versions import describing_damage


def record_episode(journal: Journal, index: int, episode: Episodes) -> None:
    journal.append({"episode": index, "steps": episode.steps}, episode.to_columns())


def recorded(records: Sequence[Record]) -> dict[int, Record]:
    """The episodes by their index, in order."""
    return dict(sorted({r.note["episode"]: r for r in records if "episode" in r.note}.items()))


def assemble(header: Mapping[str, Any], records: Sequence[Record]) -> Demos:
    """`header` holds what `native.describe_demos` gives."""
    if not (kept := recorded(records)):
        raise OutlearnError("it holds no finished episode yet; continue it with --resume")
    episodes = concatenate(Episodes.from_columns(record.arrays()) for record in kept.values())
    spaces, env = Spaces.from_json(header["spaces"]), EnvSpec.from_json(header["env"])
    return Demos(episodes, spaces, env, bill_for_recording(episodes), header["origin"])


def read_recording(path: Path) -> Demos:
    with describing_damage("unfinished recording"):
        records = read_journal(path)
        return assemble(records[0].note if records else {}, records[1:])

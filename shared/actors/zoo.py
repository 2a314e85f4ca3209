"""The settings that RL Zoo keeps beside an agent, which say what stood between it and its environment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

_AROUND_THE_ENVIRONMENT = ("frame_stack", "env_wrapper", "vec_env_wrapper", "env_kwargs")
_OFF = ("", "null", "false", "{}", "[]")
# A key and its value, in a dumped OrderedDict or a plain mapping. A YAML loader would need to run the tags.
_ENTRY = re.compile(r"^[- ] - - (\w+)\n    - (.*(?:\n {4}.*)*)", re.MULTILINE)
_PLAIN_ENTRY = re.compile(r"^(\w+):(.*(?:\n[- ].*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Zoo:
    folder: Path  # Holds config.yml and, if there is one, vecnormalize.pkl.
    config: Mapping[str, str]

    @property
    def normalises(self) -> bool | None:
        """Whether observations were normalised; None if the settings do not mention it."""
        if (value := self.config.get("normalize")) is None:
            return None
        return value.lower() not in _OFF and not re.search(r"norm_obs\W+false", value, re.IGNORECASE)

    @property
    def wrappers(self) -> list[str]:
        """The settings that changed the environment, as text."""
        given = {key: self.config.get(key, "") for key in _AROUND_THE_ENVIRONMENT}
        return [f"{key}: {value[:120]}" for key, value in given.items() if value.lower() not in (*_OFF, "1")]


def find_zoo(agent: Path) -> Zoo | None:
    """A run is ENV_1/*.zip with ENV_1/ENV/config.yml; a download from the hub has ALGO-ENV.zip beside it."""
    run = agent.parent
    folders = [run / agent.stem, run / re.sub(r"_\d+(_[-0-9a-f]+)?$", "", run.resolve().name)]
    for folder in [*folders, *([run] if re.fullmatch(r"[a-z0-9_]+-.+-v\d+", agent.stem) else [])]:
        if (file := folder / "config.yml").is_file():
            config = _parse(file.read_text(errors="replace"))
            return Zoo(folder, config) if "policy" in config else None
    return None


def _parse(text: str) -> dict[str, str]:
    entries = (_ENTRY if text.startswith("!!python") else _PLAIN_ENTRY).findall(text)
    return {key: " ".join(value.split()).removeprefix("- ") for key, value in entries}

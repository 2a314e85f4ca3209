"""Which keys of a table play which part: by the names that people give them, or by flags."""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from outlearn.data.columns import digest
from outlearn.data.formats.table import Table, contents, natural, plain, read_column
from outlearn.errors import OutlearnError

Pick = dict[str, list[str]]  # For each leaf, the keys that lie side by side in it.

EPISODE = re.compile(r"(episode|ep|demo|traj|trajectory|rollout|run|trial)?[ _-]?\d+", re.IGNORECASE)
# A single letter counts only where no longer name is found.
_SEEN = ("observations", "observation", "obs", "ob", "obses", "states", "state", "o", "s")
_DONE = ("actions", "action", "acts", "act", "acs", "ac", "a")
_EARNED = ("rewards", "reward", "rews", "rew", "r")
_NEXT_FORMS = ("next_{}", "{}_next", "new_{}", "{}_tp1", "next{}")
NEXT = tuple(form.format(name) for name in _SEEN for form in _NEXT_FORMS)
OBSERVATIONS, ACTIONS, REWARDS = (
    (*names, *(f"{whose}_{name}" for name in names[:-2] for whose in ("expert", "demo")))
    for names in (_SEEN, _DONE, _EARNED)
)


def find_observations(table: Table, given: Sequence[str]) -> Pick:
    if not given:
        return _required(table, OBSERVATIONS, "observations", "--obs-key")
    pick: Pick = {}
    for text in given:
        leaf, _, keys = ("", "", text) if text in table else text.rpartition("=")
        if group := _group(table, keys.strip("/")):
            pick |= {f"{leaf}/{name}".strip("/"): members for name, members in group.items()}
        else:
            pick.setdefault(leaf, []).extend(named(table, keys, "--obs-key"))
    if "" in pick and len(pick) > 1:
        raise OutlearnError("some --obs-key make a Dict and others do not; write each as NAME=KEYS")
    return pick


def find_next(table: Table, observations: Pick) -> Pick:
    """The state after each action, if the table has it in the same form as `observations`."""
    twins = {leaf: [f"next_{key}" for key in keys] for leaf, keys in observations.items()}
    options = [twins] if all(key in table for keys in twins.values() for key in keys) else []
    if observations in _candidates(table, OBSERVATIONS):
        options += _candidates(table, NEXT)
    return next((option for option in options if _form(table, option) == _form(table, observations)), {})


def find_actions(table: Table, given: Sequence[str]) -> list[str]:
    if given:
        return [key for text in given for key in named(table, text, "--action-key")]
    pick = _required(table, ACTIONS, "actions", "--action-key")
    if list(pick) != [""]:
        raise OutlearnError(f"its actions have several parts; list them with --action-key; {contents(table)}")
    return pick[""]


def find_rewards(table: Table, given: str | None) -> str | None:
    if given:
        return None if given.lower() == "none" else one_named(table, given, "--reward-key")
    keys = called(table, [name for name in REWARDS if len(name) > 1]) or called(table, REWARDS)
    pick = _agreed(table, [{"": [key]} for key in keys], "rewards", "--reward-key")
    return pick[""][0] if pick else None


def split_by_episode(table: Table) -> dict[int, dict[str, Any]]:
    """A table for each episode, from keys such as episode_3/obs, obs_3 or (d3rlpy's tuples) obs_3_0."""
    episodes: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, array in table.items():
        if match := re.fullmatch(r"\D*?(\d{1,9})/(.+)", key):
            if EPISODE.fullmatch(key.partition("/")[0]):
                episodes[int(match[1])][match[2]] = array
        elif match := re.fullmatch(r"([^\d/]+)_(\d{1,9})(?:_(\d+))?", key):
            episodes[int(match[2])][f"{match[1]}/{match[3]}" if match[3] else match[1]] = array
    return dict(sorted(episodes.items()))


def called(table: Table, names: Sequence[str]) -> list[str]:
    return [key for key in table if plain(key) in names]


def named(table: Table, text: str, flag: str) -> list[str]:
    """The keys in a list such as `x,y,joint_*`, in its order; a pattern's matches are in the file's."""
    keys = []
    for part in [text] if text in table else [part.strip().strip("/") for part in text.split(",")]:
        found = [part] if part in table else called(table, [plain(part)]) if "*" not in part else []
        found = found or [key for key in table if fnmatchcase(key.lower(), part.lower())]
        # The keys inside a group of observations may be given without it, as robomimic's settings do.
        found = found or [key for name in _SEEN for key in table if fnmatchcase(key, f"{name}/{part}")]
        if not found:
            raise OutlearnError(f"{flag} {part}: there is no such key; {contents(table)}")
        numbered = len({re.sub(r"\d+", "", key) for key in found}) == 1
        keys += sorted(found, key=natural) if numbered else found
    return keys


def one_named(table: Table, text: str, flag: str) -> str:
    first, *others = named(table, text, flag)
    if others:
        raise OutlearnError(f"{flag} {text} matches both {first} and {others[0]}; name one")
    return first


def _required(table: Table, names: Sequence[str], what: str, flag: str) -> Pick:
    picks = _candidates(table, [name for name in names if len(name) > 1]) or _candidates(table, names)
    if pick := _agreed(table, picks, what, flag):
        return pick
    raise OutlearnError(
        f"cannot tell which are the {what}; name them with --obs-key and --action-key; {contents(table)}"
    )


def _agreed(table: Table, picks: Sequence[Pick], what: str, flag: str) -> Pick:
    """The one reading, where several that hold the same numbers count as one."""
    if len(picks) > 1:
        digests = {digest({leaf: read_column(table, keys) for leaf, keys in p.items()}) for p in picks}
        if len(digests) > 1:
            either = " or ".join(",".join(key for keys in pick.values() for key in keys) for pick in picks)
            raise OutlearnError(f"the {what} could be {either}; choose with {flag}; {contents(table)}")
    return picks[0] if picks else {}


def _candidates(table: Table, names: Sequence[str]) -> list[Pick]:
    """Each array, group, or family of columns such as obs_0, obs_1 or obs_x, obs_y, with one of the names."""
    spelt = {key: plain(key) for key in table if "/" not in re.sub(r"\(.*\)|\[.*\]", "", key)}
    tops = dict.fromkeys(key.partition("/")[0] for key in table if key not in spelt)
    picks = [_group(table, top) for top in tops if plain(top) in names]
    for name in names:
        exact = [key for key in spelt if spelt[key] == name]
        rests = {key: spelt[key].removeprefix(name) for key in spelt if spelt[key].startswith(name)}
        numbered = [key for key, rest in rests.items() if re.fullmatch(r"_?\d+(_\d+)*", rest)]
        worded = [
            key
            for key, rest in rests.items()
            if len(name) > 2 and not exact and re.match(r"_[^\d]", rest) and not re.search("next|tp1", rest)
        ]
        worded = [key for key in worded if not _is_prose(table, key)]
        numbered = sorted(numbered, key=lambda key: natural(spelt[key]))
        picks += [{"": [key]} for key in exact]
        for family in [numbered, numbered + worded] if worded else [numbered]:
            if family and all(len(table[key].shape) == 1 for key in family):
                picks.append({"": family})
    return [pick for pick in picks if not any(_is_prose(table, keys[0]) for keys in pick.values())] or picks


def _is_prose(table: Table, key: str) -> bool:
    return getattr(table[key], "is_prose", False)


def _group(table: Table, name: str) -> Pick:
    return {key.removeprefix(name + "/"): [key] for key in table if key.startswith(name + "/")}


def _form(table: Table, pick: Pick) -> dict[str, list[tuple[int, ...]]]:
    return {leaf: [table[key].shape for key in keys] for leaf, keys in pick.items()}

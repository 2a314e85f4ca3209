"""`check`: the values against the spaces, and then the episodes against the environment."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outlearn.cli.progress import Progress, say
from outlearn.data.demos import Demos
from outlearn.data.episodes import UNKNOWN
from outlearn.data.formats.inferred import infer_spaces
from outlearn.data.reader import DemoFiles
from outlearn.envs.environment import EnvFlags, choose_spec, open_environment
from outlearn.errors import OutlearnError
from outlearn.files.versions import naming
from outlearn.rollout.engine import Engine, EngineFlags
from outlearn.settings import setting
from outlearn.tools.data.replay import Verdict, replay


@dataclass(frozen=True)
class ReplayFlags:
    replay: int = setting(100, "Episodes to replay, spread over the file; 0 replays none.")
    envs: int = setting(2, "1 builds a single instance, once; otherwise each replay gets its own.", low=1)


def check_demos(files: DemoFiles, env: EnvFlags, flags: ReplayFlags) -> dict[str, Any]:
    """Raises at the first fault. What could not be checked is no fault, and is said."""
    [path], [part] = files.paths, files.parts
    with ExitStack() as stack:
        engine, obstacle = None, "no environment is named; give it with --env"
        if spec := choose_spec(env, part.env):
            try:
                environment = open_environment(env, part.env)
                one_process = EngineFlags(flags.envs, workers=1)
                engine = stack.enter_context(Engine(environment, one_process, seed=0, default_envs=1))
            except OutlearnError as error:
                if env != EnvFlags():
                    raise
                obstacle = str(error)
        spaces = engine.spaces if engine else part.spaces
        if spaces is None:
            say(f"{path}: it declares no spaces, so the actions were only checked to be finite")
            with naming(path):
                files.refuse_stacked(part)
                spaces = infer_spaces([part.episodes], files.flags.action_kind or "continuous")
        demos = replace(files.conformed(spaces), env=spec)
        with naming(path):
            replayed, obstacle = _replay_some(demos, engine, flags.replay) if engine else (0, obstacle)
    if obstacle:
        say(f"{path}: {'note' if replayed else 'could not replay'}: {obstacle}")
    note = obstacle if replayed else f"could not replay: {obstacle}"
    return {"ok": True, **demos.summary(), "replayed": replayed, "note": note or None}


def _replay_some(demos: Demos, engine: Engine, count: int) -> tuple[int, str]:
    """How many episodes replayed, and what stood in the way of others."""
    episodes = demos.episodes
    seeded = np.unique(episodes.joints[episodes.seeds != UNKNOWN])
    if not count:
        return 0, "--replay is 0"
    if not seeded.size:
        return 0, "the file does not record the seed from which each episode starts"
    chosen = seeded[np.linspace(0, len(seeded) - 1, min(count, len(seeded))).round().astype(int)]
    # Other tools' `done` often covers time limits too, so only our own recordings are held to their endings.
    exact_endings = not any("format" in entry for entry in demos.origin)
    verdicts = []
    with Progress(len(chosen), "episodes") as progress:
        for joint in chosen:
            verdicts.append(replay(engine, episodes, int(joint), exact_endings))
            if verdicts[-1] == Verdict.RANDOM:
                return 0, "the environment plays differently each time from the same seed and actions"
            progress.advance()
    drifted = verdicts.count(Verdict.DRIFTED)
    return len(chosen), f"{drifted} episodes began alike, then drifted as rounding grew" if drifted else ""

"""outlearn-data"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from outlearn.cli.command import Result, Toolbox, command
from outlearn.cli.flags import demos_argument, flags, force_option, output_option
from outlearn.cli.progress import say
from outlearn.data.demos import Demos
from outlearn.data.formats.native import write_demos
from outlearn.data.reader import ReadFlags, read_demos
from outlearn.envs.environment import EnvFlags
from outlearn.errors import UsageError
from outlearn.files.checkpoint import read_checkpoint
from outlearn.files.kinds import Kind, kind_of
from outlearn.files.output import Output, claim, replacing
from outlearn.files.versions import naming
from outlearn.tools.data.check import ReplayFlags, check_demos
from outlearn.tools.data.describe import describe_checkpoint, describe_demos
from outlearn.tools.data.selection import Selection, select
from outlearn.tools.data.to_minari import claim_folder, write_minari

main = Toolbox("outlearn-data", "Inspect, check, convert, merge, filter and export files.")

_file_argument = click.argument("file", type=click.Path(path_type=Path, readable=False))
_demos_output = output_option("The demonstration file to write.")
_clip_option = click.option(
    "--clip-actions", is_flag=True, help="Clip continuous actions to their bounds, as the environment did."
)


@command("info")
@_file_argument
@flags(read=ReadFlags)
def info(file: Path, read: ReadFlags) -> Result:
    """Say what demonstrations or a checkpoint hold and cost."""
    if kind_of(file) == Kind.CHECKPOINT:
        return describe_checkpoint(read_checkpoint(file))
    files = read_demos([file], read)
    if doubt := files.doubt_about(files.parts[0]):
        say(f"{file}: each row is counted as one step, but {doubt}")
    return describe_demos(files.parts[0])


@command("check")
@_file_argument
@flags(replay=ReplayFlags, env=EnvFlags, read=ReadFlags)
def check(file: Path, replay: ReplayFlags, env: EnvFlags, read: ReadFlags) -> Result:
    """Check shapes and values, and replay episodes in the environment."""
    if kind_of(file) == Kind.CHECKPOINT:
        return {"ok": True, **describe_checkpoint(read_checkpoint(file))}
    return check_demos(read_demos([file], read), env, replay)


@command("convert")
@_file_argument
@_demos_output
@_clip_option
@flags(env=EnvFlags, read=ReadFlags)
@force_option
def convert(
    file: Path, output: Path, clip_actions: bool, env: EnvFlags, read: ReadFlags, force: bool
) -> Result:
    """Write any demonstrations in outlearn's format.

    This also reseals a file that was edited on purpose, and salvages the finished episodes of OUT.partial.
    """
    with _writing(output, [file], force) as write:
        return write(_load([file], env, read, clip_actions=clip_actions, reseal=True))


@command("merge")
@demos_argument()
@_demos_output
@_clip_option
@flags(env=EnvFlags, read=ReadFlags)
@force_option
def merge(
    demos: Sequence[Path], output: Path, clip_actions: bool, env: EnvFlags, read: ReadFlags, force: bool
) -> Result:
    """Join demonstrations of one environment, in the order given."""
    with _writing(output, demos, force) as write:
        return write(_load(demos, env, read, clip_actions=clip_actions))


@command("filter")
@demos_argument()
@_demos_output
@flags(selection=Selection, env=EnvFlags, read=ReadFlags)
@force_option
def filter_(
    demos: Sequence[Path], output: Path, selection: Selection, env: EnvFlags, read: ReadFlags, force: bool
) -> Result:
    """Keep some of the episodes. The bill stays as it was."""
    if selection == Selection():
        raise UsageError(
            "say what to keep: --min-return, --max-return, --successful, --best, --top or --episodes"
        )
    with _writing(output, demos, force) as write:
        loaded = _load(demos, env, read)
        with naming(demos[0]):
            kept = select(loaded.episodes, selection)
        return write(replace(loaded, episodes=kept))


@command("export")
@_file_argument
@output_option(
    "The folder for a Minari dataset, such as lander-v0, or the file for a program, such as policy.pt2."
)
@click.option("--dataset-id", metavar="ID", help="Minari's name for the dataset. Default: the folder's.")
@flags(env=EnvFlags, read=ReadFlags)
@force_option
def export(
    file: Path, output: Path, dataset_id: str | None, env: EnvFlags, read: ReadFlags, force: bool
) -> Result:
    """Export demonstrations to Minari, or a checkpoint to a torch.export program."""
    if kind_of(file) == Kind.CHECKPOINT:
        with claim(output, [file], force=force) as target:
            checkpoint = read_checkpoint(file)
            from outlearn.tools.data.to_torch import write_program  # Nothing else here needs torch.

            with replacing(target.path) as stream:
                write_program(stream, checkpoint.policy)
        return {**describe_checkpoint(checkpoint), "exported_as": "torch.export"}
    with claim_folder(output, file) as folder:
        demos = _load([file], env, read)
        written = write_minari(folder, demos, dataset_id or output.resolve().name)
    return {**demos.summary(), "exported_as": "Minari", "dataset_id": written}


def _load(
    paths: Sequence[Path], env: EnvFlags, read: ReadFlags, *, clip_actions: bool = False, reseal: bool = False
) -> Demos:
    files = read_demos(paths, read, reseal=reseal)
    spaces, spec = files.find_spaces(env)
    return replace(files.conformed(spaces, clip_actions=clip_actions), env=spec)


@contextmanager
def _writing(output: Path, inputs: Sequence[Path], force: bool) -> Iterator[Callable[[Demos], Result]]:
    """Claim the output, and give a function that writes it. OUTPUT.partial is never removed."""
    partial = Output(output).partial.resolve()
    salvaging = not output.exists() and any(path.resolve() == partial for path in inputs)
    files = [file for path in inputs for file in ([*path.glob("*"), *path.glob("data/*")] or [path])]
    with claim(output, [] if salvaging else files, force=force, resume=salvaging) as target:

        def write(demos: Demos) -> Result:
            with replacing(target.path) as stream:
                write_demos(stream, demos)
            return demos.summary()

        yield write


for subcommand in (info, check, convert, merge, filter_, export):
    main.add_command(subcommand)

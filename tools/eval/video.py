"""Frames streamed to ffmpeg, so that a long video needs no memory."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from outlearn.errors import OutlearnError, UsageError, require
from outlearn.files.output import claim

_ENCODINGS = {
    # Most players need even sides and this pixel format.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -pix_fmt yuv420p -f mp4",
    # A palette for each frame, since one for all could not be chosen until the end. GIF stops at 50 a second.
    # Whole frames, since ffmpeg finds what changed by comparing indices into those different palettes.
    ".gif": "-vf fps='min(source_fps,50)',split[a][b];[a]palettegen=stats_mode=single[p];"
    "[b][p]paletteuse=new=1:dither=none -gifflags 0 -f gif",
}


class Video:
    def __init__(self, path: Path, ffmpeg: str, file: BinaryIO, log: BinaryIO) -> None:
        self._path, self._ffmpeg, self._file, self._log = path, ffmpeg, file, log
        self._process: subprocess.Popen[bytes] | None = None

    def add(self, frame: np.ndarray, fps: float) -> None:
        if self._process is None:
            height, width, _ = self._shape = frame.shape
            raw = f"-v error -y -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -"
            encoding = f"{_ENCODINGS[self._path.suffix.lower()]} -threads 1 -bitexact"
            arguments = [self._ffmpeg, *raw.split(), *encoding.split(), f"file:{self._file.name}"]
            self._process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=self._log)
        if frame.shape != self._shape:
            raise OutlearnError(
                f"{self._path}: frames changed from {self._shape} to {frame.shape}; keep one size"
            )
        assert self._process.stdin is not None
        try:
            self._process.stdin.write(frame.data)
        except BrokenPipeError:
            self.finish()

    def finish(self) -> None:
        assert self._process is not None
        self._process.communicate()
        self._log.seek(0)
        if (complaint := self._log.read().decode(errors="replace").strip()) or self._process.returncode:
            cause = complaint.splitlines()[0] if complaint else f"exit status {self._process.returncode}"
            raise OutlearnError(f"{self._path}: ffmpeg could not write it ({cause}); check the free space")

    def abandon(self) -> None:
        if self._process is not None and self._process.returncode is None:
            self._process.kill()
            with suppress(OSError, ValueError):
                self._process.communicate()


@contextmanager
def filming(path: Path, inputs: tuple[Path, ...], force: bool) -> Iterator[Video]:
    """The video gets its name when the block completes."""
    if path.suffix.lower() not in _ENCODINGS:
        raise UsageError(f"--video {path}: end the name with {' or '.join(_ENCODINGS)}")
    ffmpeg = require("imageio_ffmpeg", "video").get_ffmpeg_exe()
    with claim(path, inputs, force=force) as target, target.finish() as file, tempfile.TemporaryFile() as log:
        video = Video(path, ffmpeg, file, log)
        try:
            yield video
            video.finish()
        finally:
            video.abandon()

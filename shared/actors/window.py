"""A window that shows frames above a legend, keeps time, and listens to keys. Importing it imports pygame."""

import math
import os
import sys
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pygame

from outlearn.errors import OutlearnError

RESERVED_KEYS = ("escape", "p", "backspace", "return", "tab", "-", "=", "+", "[-]", "[+]")
COUNTDOWN_SECONDS = 2.0
_SPEED_FACTORS = {"-": 0.8, "[-]": 0.8, "=": 1.25, "+": 1.25, "[+]": 1.25}
_WIDTH, _TALLEST, _MARGIN, _LINE = 640, 640, 12, 24
_PAPER, _INK, _FAINT, _ACCENT = (24, 26, 32), (235, 235, 235), (160, 166, 178), (255, 200, 80)


class Quit(Exception):
    """The person has pressed Escape, or closed the window."""


class Discard(Exception):
    """The person has pressed Backspace: during an episode or, if `finished`, after one."""

    def __init__(self, finished: bool) -> None:
        self.finished = finished


def require_display() -> None:
    """Without a display SDL would quietly draw off-screen."""
    # Looking for one that nothing names makes Wayland's library print a complaint of its own.
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        with suppress(pygame.error):
            pygame.display.init()
            if pygame.display.get_driver() not in ("offscreen", "dummy"):
                return
    raise OutlearnError("there is no display to open a window on; run this on a desktop, or with ssh -X")


class Window:
    """It opens with its first frame. Keys are known by pygame's names."""

    def __init__(self, title: str, speed: float) -> None:
        require_display()
        self.speed = speed  # As a share of real time; at 0, each step waits for a key.
        self.status = self.notice = ""  # Below the picture, at the left and the right.
        self._title = title
        self._legend: Sequence[tuple[str, str]] = ()
        self._listening: Collection[str] = ()
        self._discards = self._paused = False
        self._held: list[str] = []
        self._taps: deque[str] = deque()
        self._picture: pygame.Surface | None = None
        self._period = self._last_step = 0.0

    def __enter__(self) -> "Window":
        pygame.font.init()
        self._font = pygame.font.Font(None, 22)
        # Gymnasium's environments shut pygame down when they are closed, which is after every episode.
        self._quits = pygame.quit, pygame.display.quit
        pygame.quit = pygame.display.quit = lambda: None
        return self

    def __exit__(self, *_: object) -> None:
        pygame.quit, pygame.display.quit = self._quits
        pygame.quit()

    def listen(
        self, keys: Collection[str], legend: Sequence[tuple[str, str]], discards: bool = False
    ) -> None:
        """`legend` pairs keys with what they do. With `discards`, Backspace raises `Discard`."""
        self._listening, self._legend, self._discards = keys, legend, discards

    def show(self, frame: np.ndarray, fps: float) -> None:
        height, width = frame.shape[:2]
        zoom = min(_WIDTH / width, _TALLEST / height)
        picture = pygame.image.frombuffer(frame.tobytes(), (width, height), "RGB")
        resize = pygame.transform.scale if zoom >= 2 else pygame.transform.smoothscale
        self._picture, self._period = resize(picture, (round(width * zoom), round(height * zoom))), 1 / fps
        self._draw()

    def play(self, frame: np.ndarray, fps: float) -> None:
        """Show a frame for as long as it lasts."""
        self.show(frame, fps)
        self.wait()
        self._taps.clear()

    def wait(self) -> None:
        """Until the next step is due."""
        while True:
            self._read_events(between_episodes=False)
            if self._paused:
                self._taps.clear()
            elif self._taps if not self.speed else time.monotonic() >= self._due():
                break
            time.sleep(0.002)
        # Keep to the beat, but never hurry to make up for a pause or a slow frame.
        self._last_step = max(self._due(), time.monotonic() - self._period) if self.speed else 0.0

    def count_down(self, event: str) -> None:
        """Give the person a moment before `event`. Enter cuts it short, and a pause holds it."""
        left = COUNTDOWN_SECONDS
        while left > 0 and "return" not in self._read_events(between_episodes=True):
            self._draw(f"{event} in {math.ceil(left)}  (Enter: now)")
            start = time.monotonic()
            time.sleep(0.03)
            left -= 0 if self._paused else time.monotonic() - start
        self._taps.clear()
        self._paused, self._last_step = False, time.monotonic()
        self._draw()

    @property
    def has_taps(self) -> bool:
        return bool(self._taps)

    def take_keys(self) -> list[str]:
        """The keys for one step, the one that matters most last. Every tap gets a step, however short."""
        tap = [self._taps.popleft()] if self._taps else []
        return [key for key in self._held if key not in tap] + tap

    def was_tapped(self, key: str) -> bool:
        """Whether `key` has been pressed since this was last asked."""
        if tapped := key in self._taps:
            self._taps.remove(key)
        return tapped

    def _due(self) -> float:
        return self._last_step + self._period / self.speed

    def _read_events(self, between_episodes: bool) -> list[str]:
        """Act on what has happened, and give the keys that went down."""
        pressed = []
        while (event := pygame.event.poll()).type != pygame.NOEVENT:
            key = pygame.key.name(event.key) if event.type in (pygame.KEYDOWN, pygame.KEYUP) else ""
            if key in self._held:
                self._held.remove(key)
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and key == "escape"):
                raise Quit
            if event.type == pygame.KEYDOWN:
                pressed.append(key)
                if key == "backspace" and self._discards:
                    raise Discard(finished=between_episodes)
                if key == "return" and between_episodes:
                    break  # Later keys belong to the episode.
                if key in self._listening:
                    self._held.append(key)
                    self._taps.append(key)
                self._paused ^= key == "p"
                if self.speed and key in _SPEED_FACTORS:
                    self.speed = min(max(self.speed * _SPEED_FACTORS[key], 0.01), 100.0)
            if event.type in (pygame.KEYDOWN, pygame.WINDOWEXPOSED):
                self._draw()
        return pressed

    def _draw(self, banner: str = "") -> None:
        if self._picture is None:
            return
        controls = [("p", "pause"), ("- +", f"speed {self.speed:.2g}×" if self.speed else "speed: by key")]
        controls += [*([("backspace", "discard episode")] if self._discards else []), ("esc", "finish")]
        lines = [*self._flow(self._legend), *self._flow(controls)]
        top = self._picture.get_height()
        size = (_WIDTH, top + 2 * _MARGIN + _LINE * (len(lines) + 1) - 6)
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            pygame.display.set_caption(self._title)
            screen = pygame.display.set_mode(size)
        screen.fill(_PAPER)
        screen.blit(self._picture, ((_WIDTH - self._picture.get_width()) // 2, 0))
        screen.blit(self._font.render(self.status, True, _INK), (_MARGIN, top + _MARGIN))
        notice = self._font.render(self.notice, True, _ACCENT)
        screen.blit(notice, notice.get_rect(topright=(_WIDTH - _MARGIN, top + _MARGIN)))
        for row, line in enumerate(lines, start=1):
            screen.blits([(word, (left, top + _MARGIN + row * _LINE)) for word, left in line])
        if banner := "Paused  (P: go on)" if self._paused else banner:
            text = self._font.render(banner, True, _ACCENT)
            place = text.get_rect(center=(_WIDTH // 2, top - 2 * _LINE))
            screen.fill(_PAPER, place.inflate(2 * _MARGIN, _MARGIN))
            screen.blit(text, place)
        pygame.display.flip()

    def _flow(self, entries: Sequence[tuple[str, str]]) -> list[list[tuple[pygame.Surface, int]]]:
        """Keys and their meanings, set in as many lines as they need, each with its left edge."""
        lines: list[list[tuple[pygame.Surface, int]]] = []
        left = _WIDTH
        for key, meaning in entries:
            name = self._font.render(f"{key.upper()}  ", True, _ACCENT)
            text = self._font.render(meaning, True, _FAINT)
            if left + name.get_width() + text.get_width() > _WIDTH - _MARGIN:
                lines.append([])
                left = _MARGIN
            lines[-1] += [(name, left), (text, left + name.get_width())]
            left += name.get_width() + text.get_width() + 2 * _MARGIN
        return lines

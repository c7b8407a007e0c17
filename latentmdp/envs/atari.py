"""Atari 2600 games on ale-py, preprocessed as in Dopamine."""

import re
from typing import Annotated, Any, Literal

import ale_py
import cv2
import gin
import gymnasium
import numpy as np
from ale_py import roms
from gymnasium import spaces

from latentmdp.errors import UserError, suggest
from latentmdp.ranges import Count, Range, Size

# ale-py ships these ROMs, but they need two players and it exits on loading them.
_TWO_PLAYER = {"combat", "joust", "maze_craze", "warlords"}


def find_game(name: str) -> str:
    """The ROM id for 'ms_pacman', 'Ms. Pac-Man', 'ALE/MsPacman-v5' and the like."""

    def letters(text: str) -> str:
        return re.sub(r"[^a-z0-9]", "", text.lower())

    games = {letters(game): game for game in roms.get_all_rom_ids() if game not in _TWO_PLAYER}
    bare = re.sub(r"^ale/|(noframeskip|deterministic)?(-v\d+)?$", "", name.strip().lower())
    # "Montezuma's Revenge" and "Up and Down" differ from their ids by more than punctuation.
    for spelling in (bare, re.sub(r"['’]s\b", "", bare), bare.replace(" and ", "n")):
        if letters(spelling) in games:
            return games[letters(spelling)]
    raise UserError(f"Unknown AtariEnv.game {name!r}. {suggest(bare, games.values())}")


@gin.configurable(denylist=["render_mode"])
class AtariEnv(gymnasium.Env[np.ndarray, int]):
    """Grey frames [size, size, 1], each the maximum of the last two of a step.

    An episode is a whole game. The reward is for learning; `info['score']` is the game's own.

    Args:
        game: Any usual spelling.
        image_size: Height and width.
        action_repeat: Emulator frames per step.
        sticky_actions: Whether each frame repeats the previous action with probability 1/4.
        terminal_on_life_loss: Marks a lost life as `info['terminal']`, which ends the return that
            is learned. The game and its score go on.
        clip_rewards: Into [-1, 1].
        episode_frames: The time limit.
        crop: Rows left out at the top and bottom of the 210 of the screen.
        vary_starts: Whether each episode starts the console's own random numbers afresh, as they
            differ from one episode to the next in Dopamine and Gymnasium. Without it, games that
            read them, such as Assault, begin alike every time.
        render_mode: For `gymnasium.make`. `render` returns an RGB array whatever this is.
        max_noops: A game begins with from one to this many frames of doing nothing.
        resize: How the screen is shrunk: by averaging over areas, as in Dopamine and Gymnasium, or
            by bilinear sampling, as in SPR's code.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        game: str = "pong",
        image_size: Annotated[int, Range(8, 160)] = 84,
        action_repeat: Size = 4,
        sticky_actions: bool = False,
        terminal_on_life_loss: bool = False,
        clip_rewards: bool = True,
        episode_frames: Size = 108_000,
        crop: tuple[Count, Count] = (0, 0),
        vary_starts: bool = False,
        render_mode: str | None = None,
        max_noops: Count = 0,
        resize: Literal["area", "bilinear"] = "area",
    ) -> None:
        self.name, self.action_repeat = find_game(game), action_repeat
        self.metadata = self.metadata | {"render_fps": 60 / action_repeat}
        self.render_mode, self.max_episode_steps = render_mode, -(-episode_frames // action_repeat)
        self._terminal_on_life_loss, self._clip_rewards = terminal_on_life_loss, clip_rewards
        self._episode_frames, self._vary_starts = episode_frames, vary_starts
        self._max_noops = max_noops
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.25 if sticky_actions else 0.0)
        self._rom = str(roms.get_rom_path(self.name))
        self.ale.loadROM(self._rom)
        self._actions = self.ale.getMinimalActionSet()

        height, width = self.ale.getScreenDims()
        if height - sum(crop) < image_size:
            raise UserError(f"AtariEnv.crop {crop} leaves fewer than {image_size} rows.")
        self._kept = slice(crop[0], height - crop[1])
        self._size = (image_size, image_size)
        self._interpolation = {"area": cv2.INTER_AREA, "bilinear": cv2.INTER_LINEAR}[resize]
        self._screens = np.zeros((2, height, width), np.uint8)
        self.action_space = spaces.Discrete(len(self._actions))  # type: ignore[assignment]
        self.observation_space = spaces.Box(0, 255, (image_size, image_size, 1), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        # A soft reset keeps the console's random numbers running. After loading the ROM again, a
        # game depends on its seed and actions alone, which is what resuming relies on.
        if seed is not None or not self._vary_starts:
            self.ale.setInt("random_seed", int(self.np_random.integers(2**31)))
            if self._vary_starts:
                self.ale.setInt("system_random_seed", int(self.np_random.integers(1, 2**31)))
            self.ale.loadROM(self._rom)
        if self._vary_starts:
            self.ale.reset_game()
        for _ in range(self.np_random.integers(self._max_noops) + 1 if self._max_noops else 0):
            self.ale.act(ale_py.Action.NOOP)
        self._frame = 0
        self._screens[:] = self.ale.getScreenGrayscale()
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        lives, score = self.ale.lives(), 0.0
        for remaining in reversed(range(self.action_repeat)):
            score += self.ale.act(self._actions[int(action)])
            self._frame += 1
            over, out_of_time = self.ale.game_over(), self._frame >= self._episode_frames
            if over or out_of_time or self.action_repeat == 1:
                self._screens[:] = self.ale.getScreenGrayscale()
                break
            if remaining < 2:
                self.ale.getScreenGrayscale(self._screens[remaining])
        reward = min(max(score, -1.0), 1.0) if self._clip_rewards else score
        lost_life = self._terminal_on_life_loss and self.ale.lives() < lives
        info = {"score": score, "terminal": lost_life}
        return self._observe(), reward, over, out_of_time and not over, info

    def render(self) -> Any:
        """The whole screen in colour, as uint8 [210, 160, 3]."""
        return self.ale.getScreenRGB()

    def _observe(self) -> np.ndarray:
        screen = np.maximum(*self._screens[:, self._kept])
        return cv2.resize(screen, self._size, interpolation=self._interpolation)[..., None]

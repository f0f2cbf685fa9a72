"""Video of an Atari game. ALE's vector env draws nothing, so a twin that observes the screen plays along."""

from typing import Any

from gymnasium.vector import VectorEnv, VectorWrapper

FULL_SCREEN = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}
CONSOLE_FRAME_RATE = 60


class FilmedAtari(VectorWrapper):
    """The two stay in step only after a reset with a seed, which evaluation always gives."""

    render_mode = "rgb_array"

    def __init__(self, env: VectorEnv[Any, Any, Any], twin: VectorEnv[Any, Any, Any], frameskip: int) -> None:
        super().__init__(env)
        env.metadata = env.metadata | {"render_fps": CONSOLE_FRAME_RATE / frameskip}
        self._twin = twin

    def reset(self, **arguments: Any) -> Any:
        self._screens = self._twin.reset(**arguments)[0]
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> Any:
        self._screens = self._twin.step(actions)[0]
        return self.env.step(actions)

    def render(self) -> tuple[Any, ...]:
        return tuple(self._screens[:, -1].copy())

    def close(self, **arguments: Any) -> None:
        self._twin.close(**arguments)
        self.env.close(**arguments)

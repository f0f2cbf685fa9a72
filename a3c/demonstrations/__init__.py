"""Episodes that someone else has played, for `--demos`."""

from pathlib import Path

from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.demonstrations.minari_dataset import read_dataset
from a3c.demonstrations.recorded import as_rollouts
from a3c.demonstrations.trace_reader import read_trace
from a3c.errors import UsageError


def read_demonstrations(config: Config, spaces: Spaces) -> list[Rollout]:
    path = Path(str(config.demos)).expanduser()
    is_trace = path.is_file() or path.suffix.lower() == ".csv"
    try:
        episodes = read_trace(path, spaces) if is_trace else read_dataset(path, spaces, config.input_rules)
        return as_rollouts(episodes, config, spaces)
    except UsageError as error:
        raise UsageError(f"--demos {config.demos}: {error}") from error

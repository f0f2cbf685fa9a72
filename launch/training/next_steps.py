"""What a user can do with a run that has ended. Only what will work is suggested."""

import inspect
import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c.learner.events import Outcome
from a3c.workers.envs.setup import EnvSetup


def next_steps(setup: EnvSetup, run_dir: Path, outcome: Outcome, metrics: Mapping[str, Any]) -> list[str]:
    config, a3c, path = setup.config, _program(), shlex.quote(str(run_dir))
    policies = [found[1] for name in metrics if (found := re.fullmatch("policy/(.*)/steps", name))]
    metric = " --metric rating" if config.self_play else ""
    lines = [f"{a3c} plot {path}{metric} -o curve.png"]
    if not _is_in_a_script(config.model):
        agent = f" --agent {shlex.quote(policies[0])}" if len(policies) > 1 else ""
        lines.append(f"{a3c} export {path}{agent} -o policy.onnx")
    is_scripts_id = setup.pickled_factory is not None and not _is_known_to_commands(config.env)
    named = [config.env, config.model, config.algo, config.teacher, config.opponent, *config.wrappers]
    named += [table.env for table in (*config.stages, *config.tasks)]
    if is_scripts_id or any(map(_is_in_a_script, named)):
        return [*lines, "and in Python, on the result of a3c.train: .evaluate(), or a3c.load(result)"]
    lines.insert(0, f"{a3c} eval {path}")
    if outcome == "stopped":
        lines.append(f"{a3c} resume {path}")
    elif outcome == "steps":
        lines.append(f"{a3c} resume {path} --steps {2 * metrics['steps']}")
    elif outcome == "time" and config.time_limit:  # it is a total, like the steps
        lines.append(f"{a3c} resume {path} --time-limit {math.ceil(2 * config.time_limit)}")
    return lines


def _is_known_to_commands(env: str) -> bool:
    """An id that a script passed may be one that only the script has registered."""
    import gymnasium.envs  # not at the top, since a command's launcher needs no Gymnasium

    return ":" in env or env.startswith("ALE/") or f'id="{env}"' in inspect.getsource(gymnasium.envs)


def _is_in_a_script(reference: str | None) -> bool:
    return (reference or "").startswith("__main__:")


def _program() -> str:
    """How to type the command here: the Make targets run it from a virtual environment that is not active."""
    if shutil.which("a3c") or os.path.basename(sys.argv[0]) != "a3c":
        return "a3c"
    return shlex.quote(sys.argv[0])

"""Every script of the page for people who come from Stable-Baselines3 runs, theirs and ours."""

import re
import sys
from pathlib import Path

import pytest

from support.commands import run

PAGE = (Path(__file__).parents[2] / "docs/from-stable-baselines3.md").read_text()


@pytest.mark.system
@pytest.mark.parametrize(
    "title", ["PPO", "SAC", "MaskablePPO", "SubprocVecEnv and VecNormalize", "Callbacks"]
)
def test_their_script_and_ours_both_run(title):
    section = PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]
    *modules, theirs, ours = re.findall(r"^```python\n(.*?)^```", section, re.S | re.M)
    for module in modules:
        Path(module.split()[1]).write_text(module)
    Path("theirs.py").write_text(theirs)
    run("theirs.py", program=[sys.executable])
    Path("ours.py").write_text(ours)
    assert "Saved " in run("ours.py", program=[sys.executable]).stdout

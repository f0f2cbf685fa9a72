"""The examples in docs/agents.md run as they are written."""

import os
import re
import sys
from pathlib import Path

import pytest

from support.commands import A3C, run


@pytest.mark.long
def test_the_commands_and_the_script_run():
    page = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    variables = os.environ | {"PATH": f"{Path(A3C).parent}:{os.environ['PATH']}"}
    for command in re.findall(r"^\$ (a3c .*)", page, re.M):
        done = run("-c", command, program=["bash"], env=variables)
        assert "warning" not in done.stderr, command
    assert int(re.search(r"against random: (\d+)% wins", done.stdout)[1]) > 60  # random play wins 44%
    assert Path("listener.onnx").exists()
    run("-c", re.search(r"^```python\n(.*?)^```", page, re.S | re.M)[1], program=[sys.executable])

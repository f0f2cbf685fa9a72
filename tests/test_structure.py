import ast
import sys
from pathlib import Path

import a3c
from support.commands import run

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "a3c": ("workers", "learner", "launch"),
    "workers": ("learner", "launch"),
    "learner": ("workers", "launch"),
}


def test_imports_go_one_way():
    for folder, others in FORBIDDEN.items():
        for path in set((ROOT / folder).rglob("*.py")) - {ROOT / "a3c/__init__.py", ROOT / "a3c/__main__.py"}:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    names = [
                        f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names
                    ]
                    assert not any(name.startswith(f"a3c.{other}") for name in names for other in others), (
                        path
                    )


def test_every_public_name_exists_and_is_documented():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for name in a3c.__all__:
        assert getattr(a3c, name) and name in docs, name


def test_a_numpy_network_trains_without_torch():
    script = (
        "import a3c, sys; a3c.train('CartPole-v1', steps=600, serial=True); assert 'torch' not in sys.modules"
    )
    assert "finished" in run("-c", script, program=[sys.executable]).stdout

"""Evaluates a saved policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c.errors import UsageError, import_extra
from a3c.launch.loading import open_saved
from a3c.launch.processes import fork_server
from a3c.launch.processes.env_output import CappedTerminal, collecting_output
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.processes.scratch import scratch_folder
from a3c.launch.runs.run_log import RunLog
from a3c.launch.tools.evaluation import EvaluationJob
from a3c.workers.acting.evaluator import EvaluationSpec
from a3c.workers.envs.setup import EnvSetup


def evaluate_saved(
    source: Path,
    spec: EvaluationSpec,
    own: Mapping[str, Any],
    workers: int = 1,
    pickled_factory: bytes | None = None,
) -> dict[str, Any]:
    if spec.video:
        _check_video(spec.video, workers)
    with (
        RunLog(quiet=True),
        Interrupts() as interrupts,
        scratch_folder() as scratch,
        collecting_output(scratch, CappedTerminal()),
    ):
        path, checkpoint = open_saved(source, own, needs=("env", "wrappers", "model"))
        fork_server.warm_up(torch=checkpoint.config.asks_for_torch or checkpoint.spaces.has_images)
        setup = EnvSetup(checkpoint.config, scratch, pickled_factory)
        results = EvaluationJob(checkpoint, setup, spec, workers).wait(interrupts.check)
    return results | {
        "checkpoint": str(path),
        "which": which(source, path),
        "steps": checkpoint.counters.steps,
    }


def which(source: Path, path: Path) -> str:
    if path == source.expanduser():
        return "as named"
    return "best" if path.stem == "best" else "latest"


def _check_video(path: Path, workers: int) -> None:
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise UsageError(f"--video {path}: the name must end in .mp4 or .gif")
    if not path.parent.is_dir():
        raise UsageError(f"--video {path}: there is no folder {path.parent}")
    if workers > 1:
        raise UsageError("--video does not support more than one of --workers")
    import_extra("imageio" if path.suffix.lower() == ".gif" else "imageio_ffmpeg", "video")

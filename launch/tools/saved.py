"""Evaluates a saved policy."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from a3c.config.settings import Config
from a3c.errors import UsageError, import_extra
from a3c.launch.loading import open_saved
from a3c.launch.processes import fork_server
from a3c.launch.processes.env_output import CappedTerminal, collecting_output
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.processes.scratch import scratch_folder
from a3c.launch.runs.run_log import RunLog
from a3c.launch.tools.evaluation import Evaluation
from a3c.launch.tools.trace import write_trace
from a3c.multiagent.choosing import check_supported
from a3c.multiagent.grouping import find_agents
from a3c.storage.checkpoint import Checkpoint
from a3c.trust import CODE_FLAGS
from a3c.variants import index_of
from a3c.workers.acting.evaluator import EvaluationSpec
from a3c.workers.envs.setup import EnvSetup


@dataclass(frozen=True)
class Request:
    """What `a3c eval` was asked for, beside the episodes to play."""

    own: Mapping[str, Any] = field(default_factory=dict)  # settings that take the place of the saved ones
    trusted: Collection[str] = ()
    workers: int = 1
    stage: str | None = None
    task: str | None = None
    trace: Path | None = None
    teacher_trace: Path | None = None


def evaluate_saved(
    source: Path, spec: EvaluationSpec, request: Request, pickled_factory: bytes | None = None
) -> dict[str, Any]:
    """If the request names a teacher, that plays the same seeds, and its results are under "teacher"."""
    if spec.video:
        _check_video(spec.video, request.workers)
    for flag, path in (("--trace", request.trace), ("--teacher-trace", request.teacher_trace)):
        if path and (path.is_dir() or not path.parent.is_dir()):
            raise UsageError(f"{flag} {path}: give a file's name, in a folder that exists")
    if request.trace and request.teacher_trace and request.trace.resolve() == request.teacher_trace.resolve():
        raise UsageError("--trace and --teacher-trace name the same file; give each its own")
    with (
        RunLog(quiet=True),
        Interrupts() as interrupts,
        scratch_folder() as scratch,
        collecting_output(scratch, CappedTerminal()),
    ):
        needs = (*CODE_FLAGS, "opponent")
        path, checkpoint = open_saved(source, request.own, needs=needs, trusted=request.trusted)
        config = checkpoint.config
        _check_agents(checkpoint, spec, request)
        spec = _with_variant(spec, request, checkpoint)
        with_teacher = bool(request.teacher_trace or (config.teacher and "teacher" in request.own))
        if with_teacher and not config.teacher:
            raise UsageError("--teacher-trace needs a --teacher")
        fork_server.warm_up(torch=config.asks_for_torch or checkpoint.spaces.has_images)
        setup = EnvSetup(config, scratch, pickled_factory)

        def play(spec: EvaluationSpec, trace: Path | None) -> dict[str, Any]:
            evaluation = Evaluation(
                checkpoint, setup, dataclasses.replace(spec, traced=bool(trace)), request.workers
            )
            results = evaluation.wait(interrupts.check)
            named = config
            if _replaces_tasks(request, config):  # the env that was played is none of them
                named = dataclasses.replace(config, tasks=())
                del results["tasks"]
            if trace:
                write_trace(trace, evaluation.played, named, checkpoint.spaces, spec.stage or 0)
            return results

        others = {}
        if with_teacher:  # first, so that a mistake in it shows before the policy's episodes are spent
            others["teacher"] = play(
                dataclasses.replace(spec, by_teacher=True, video=None), request.teacher_trace
            )
        results = play(spec, request.trace) | others
    return results | {
        "checkpoint": str(path),
        "which": which(source, path),
        "steps": checkpoint.counters.steps,
    }


def _check_agents(checkpoint: Checkpoint, spec: EvaluationSpec, request: Request) -> None:
    if spec.agent:
        find_agents(checkpoint.spaces, spec.agent)
    if request.trace and checkpoint.spaces.groups:
        raise UsageError("--trace does not support an env with several agents")
    if checkpoint.spaces.groups or checkpoint.config.opponent:
        check_supported(checkpoint.config, checkpoint.spaces)


def _with_variant(spec: EvaluationSpec, request: Request, checkpoint: Checkpoint) -> EvaluationSpec:
    config, task = checkpoint.config, None
    stage = checkpoint.counters.stage if config.stages else 0
    if request.stage:
        stage = index_of(request.stage, config.stages, "stage")
    if request.task:
        task = index_of(request.task, config.tasks, "task")
    elif _replaces_tasks(request, config):
        task = 0
    elif spec.video and len(config.tasks) > 1:
        raise UsageError("--video records one task; name it with --task")
    return dataclasses.replace(spec, stage=stage, task=task)


def _replaces_tasks(request: Request, config: Config) -> bool:
    """Whether another env has taken the place of all of them."""
    if request.task or not (config.tasks and request.own.keys() & {"env", "program"}):
        return False
    return not any(task.simulator or task.env_args for task in config.tasks)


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

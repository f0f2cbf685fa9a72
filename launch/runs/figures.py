"""Numbers as people read them."""

from a3c.launch.runs.status import Status

BUSY = 0.75  # of the time; a side that works for less counts as waiting


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.4g}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{second:02d}"


def replay_summary(status: Status) -> str:
    m = status["metrics"]
    if not m["gradient_steps"]:
        state = "warming up"
    elif m["learner_busy"] < BUSY:
        state = "the learner waits"
    elif status["time_shares"]["waiting"] > 1 - BUSY:
        state = "actors wait"
    else:
        state = "neither side waits"
    return f"{m['replay_steps']:,} steps, {figure(m['replay_ratio'])} updates a step, {state}"


def step_count(status: Status) -> str:
    """With a slow simulator, rollouts take minutes: show the steps that are still in them."""
    steps, unsent = status["metrics"]["steps"], status["unsent_steps"]
    return f"{steps:,}+{unsent}" if unsent > 0.05 * steps else f"{steps:,}"

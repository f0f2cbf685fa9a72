"""Numbers as people read them."""

import re

from a3c.launch.runs.status import BUSY_LEARNER, Status

DAY = 24 * 3600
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


def share(value: float) -> str:
    return f"{value:.0%}" if not 0 < value < 0.01 else "<1%"


def return_with_trend(status: Status) -> str:
    score, change = figure(status["metrics"]["return_mean"]), status.get("return_change")
    if change is None:
        return score
    return f"{score} ({'+' if change >= 0 else '-'}{figure(abs(change))})"


def outlook(status: Status) -> str:
    """What the run waits for, and when its first update and its end are due."""
    parts = []
    if waiting_for := status.get("waiting_for"):
        parts.append(f"waiting for {waiting_for}")
    if first := status.get("first_update_in"):
        # Until an episode has ended, nothing says how often a reset will hold the steps up.
        parts.append(
            f"first update in {duration(first)}{'' if status['metrics']['episodes'] else ' or more'}"
        )
    if (end := status.get("end_in")) is not None:
        parts.append(f"{long_duration(end)} left")
    return ", ".join(parts)


def long_duration(seconds: float) -> str:
    return f"{seconds / DAY:,.1f} days" if seconds > 2 * DAY else duration(seconds)


def replay_summary(status: Status) -> str:
    m = status["metrics"]
    if not m["gradient_steps"]:
        state = "warming up"
    elif m["learner_busy"] > BUSY_LEARNER and status["time_shares"]["waiting"] > 1 - BUSY:
        state = "actors wait"
    elif m["learner_busy"] < BUSY:
        state = "the learner waits"
    else:
        state = "neither side waits"
    return f"{m['replay_steps']:,} steps, {figure(m['replay_ratio'])} updates a step, {state}"


def study_summary(status: Status) -> list[str]:
    """The stage, the rating, and the score of the teacher and of each task or policy, if the run has them."""
    m, parts = status["metrics"], []
    if "stage" in status:
        parts.append(f"stage {status['stage']}")
    if m.get("teacher_return") is not None:
        parts.append(f"teacher {figure(m['teacher_return'])}")
    if "rating" in m:
        return [*parts, f"rating {m['rating']:,.0f}"]
    found = [match for key in m if (match := re.fullmatch("(task|policy)/(.*)/return_mean", key))]
    if len(found) > 1 or any(match[1] == "task" for match in found):
        parts += [f"{match[1]} {match[2]} {figure(m[match[0]])}" for match in found]
    return parts


def step_count(status: Status) -> str:
    """With a slow simulator, rollouts take minutes: show the steps that are still in them."""
    steps, unsent = status["metrics"]["steps"], status["unsent_steps"]
    return f"{steps:,}+{unsent}" if unsent > 0.05 * steps else f"{steps:,}"

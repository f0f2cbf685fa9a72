"""What an evaluation says of each of several agents, and of its games against an opponent."""

import statistics
from collections.abc import Sequence
from typing import Any

from a3c.launch.runs.figures import figure, share
from a3c.workers.multiagent.match import Score

OUTCOMES = {"wins": 1.0, "draws": 0.5, "losses": 0.0}
MAX_AGENTS_IN_A_LINE = 8


def agent_results(scores: Sequence[Score], opponent: str | None) -> dict[str, Any]:
    """Nothing for an env with one agent."""
    agents = {}
    for name in {name: None for score in scores for name in score.by_agent}:
        own = [score for score in scores if name in score.by_agent]
        mean = statistics.fmean(score.by_agent[name] for score in own)
        agents[name] = {"episodes": len(own), "return_mean": mean} | _outcomes(own)
    results: dict[str, Any] = {"agents": agents} if agents else {}
    if absent := sum(score.is_absent for score in scores):
        results["absent_episodes"] = absent
    return results | {"opponent": opponent} | _outcomes(scores) if opponent else results


def agent_summary(results: dict[str, Any]) -> str:
    line = ""
    if absent := results.get("absent_episodes"):
        line += f"; {absent} more episodes had no agent to score"
    if "wins" in results:
        shares = ", ".join(f"{share(results[name])} {name}" for name in OUTCOMES)
        line += f"; against {results['opponent']}: {shares}"
    if agents := results.get("agents"):
        parts = [f"{name} {figure(own['return_mean'])}" for name, own in agents.items()]
        line += f"; by agent: {', '.join(parts[:MAX_AGENTS_IN_A_LINE])}"
        if len(parts) > MAX_AGENTS_IN_A_LINE:
            line += f" and {len(parts) - MAX_AGENTS_IN_A_LINE} more"
    return line


def _outcomes(scores: Sequence[Score]) -> dict[str, float]:
    outcomes = [score.outcome for score in scores if score.outcome is not None]
    return {name: outcomes.count(value) / len(outcomes) for name, value in OUTCOMES.items() if outcomes}

"""Steps an env at random and notes every way in which it breaks Gymnasium's rules."""

import numbers
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from a3c.data.actions import ActionDecoder
from a3c.data.observations import ObservationBuffer
from a3c.data.spaces import MASK, Spaces
from a3c.errors import UsageError
from a3c.policies.acting import RandomPolicy
from a3c.workers.envs.instance import EnvInstance
from a3c.workers.vitals import Phase, Vitals


@dataclass
class InspectionReport:
    """What an env turned out to be like, and what is wrong with it."""

    spaces: Spaces
    problems: dict[str, str] = field(default_factory=dict)  # the rule, and the first case that broke it
    step_seconds: list[float] = field(default_factory=list)
    reset_seconds: list[float] = field(default_factory=list)
    episodes: int = 0
    cpu_share: float = 0.0  # of this process, while stepping; an external simulator leaves it near 0


class Inspection:
    """Steps one instance directly, without an adapter, which would hide the failures that it looks for."""

    def __init__(self, instance: EnvInstance, seed: int, vitals: Vitals) -> None:
        self._instance, self._env, self._vitals = instance, instance.env, vitals
        began = time.perf_counter()
        observation, info = instance.reset(seed)
        self.findings = InspectionReport(instance.spaces(info), reset_seconds=[time.perf_counter() - began])
        self._count = self._env.num_envs if instance.vectorized else 1
        self._buffer = ObservationBuffer(self.findings.spaces, self._count)
        self._rng = np.random.default_rng(seed)
        self._observe(observation, info)

    def run(self, steps: int, seconds: float) -> None:
        findings, decoder = self.findings, ActionDecoder(self.findings.spaces)
        policy = RandomPolicy(findings.spaces)
        began, cpu_began = time.perf_counter(), time.process_time()
        while len(findings.step_seconds) < steps and time.perf_counter() - began < seconds:
            self._vitals.enter(Phase.SIMULATOR)
            actions = policy.step(self._buffer.arrays, None, self._rng).actions
            action = decoder.batched(actions) if self._instance.vectorized else decoder.each(actions)[0]
            before = time.perf_counter()
            result = self._env.step(action)
            findings.step_seconds.append(time.perf_counter() - before)
            if ended := self._check_step(result):
                findings.episodes += ended
                self._reset()
        findings.cpu_share = (time.process_time() - cpu_began) / (time.perf_counter() - began)

    def _reset(self) -> None:
        if not self._instance.vectorized:
            before = time.perf_counter()
            observation, info = self._instance.reset()
            self.findings.reset_seconds.append(time.perf_counter() - before)
            self._observe(observation, info)

    def _check_step(self, result: Any) -> int:
        """Returns how many episodes it ended."""
        if not isinstance(result, tuple) or len(result) != 5:
            raise UsageError("step() must return five values; this env follows the old gym API")
        observation, reward, terminated, truncated, info = result
        if not isinstance(info, dict):
            raise UsageError(f"step() must return a dict as its info, not a {type(info).__name__}")
        if not self._instance.vectorized:
            self._expect(isinstance(reward, numbers.Real), "the reward is not a number", reward)
            for flag in (terminated, truncated):
                self._expect(isinstance(flag, bool | np.bool_), "terminated or truncated is not a bool", flag)
        if np.asarray(reward).dtype.kind == "f":
            self._expect(np.isfinite(reward).all(), "the reward is not finite", reward)
        masks_late = MASK in info and self.findings.spaces.mask == "none"
        self._expect(not masks_late, f"step() gives an {MASK} but reset() does not, so it is ignored", info)
        self._observe(observation, info)
        return int(np.count_nonzero(np.logical_or(terminated, truncated)))

    def _observe(self, observation: Any, info: dict[str, Any]) -> None:
        if self._instance.vectorized:
            self._buffer.check(observation, info, (self._count,))
            self._buffer.write_all(observation, info)
        else:
            self._buffer.check(observation, info)
            self._buffer.write(0, observation, info)
        space = self._env.observation_space
        self._expect(space.contains(observation), "an observation is outside its space", observation)

    def _expect(self, holds: object, rule: str, case: object) -> None:
        if not holds and rule not in self.findings.problems:
            where = f"at step {len(self.findings.step_seconds)}"
            self.findings.problems[rule] = f"{where}: {' '.join(repr(case).split())[:200]}"

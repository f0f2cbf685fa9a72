"""A co-simulation unit of the Functional Mock-up Interface, as Modelica tools and Simulink export them."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from a3c.errors import UsageError, import_extra, unknown
from a3c.workers.envs.results import StepResult
from a3c.workers.envs.setup import EnvContext

Values = dict[str, float]


class FmuEnv(gym.Env[Any, Any]):
    """An action sets the `inputs`, each within its bounds, for `step_size` seconds; `outputs` are observed.

    `reward` and `terminated` get the inputs and outputs by name, with "time". `start` gets a random
    generator, and gives an episode's first values. The path is no keyword, since a unit holds code.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        /,
        *,
        inputs: Mapping[str, tuple[float, float]],
        outputs: Sequence[str],
        step_size: float,
        reward: Callable[[Values], float],
        duration: float | None = None,
        terminated: Callable[[Values], bool] | None = None,
        start: Callable[[np.random.Generator], Mapping[str, float]] | None = None,
        context: EnvContext | None = None,
    ) -> None:
        self._fmpy = import_extra("fmpy", "fmi")
        self._description = self._read_description(Path(path))
        self._variables = {variable.name: variable for variable in self._description.modelVariables}
        self._inputs, self._outputs = list(inputs), [outputs] if isinstance(outputs, str) else list(outputs)
        self._check_names()
        duration = duration or getattr(self._description.defaultExperiment, "stopTime", None)
        if not (step_size > 0 and duration and float(duration) > 0):
            raise UsageError(
                "step_size and duration, the seconds of a step and of an episode, must be above 0"
            )
        self._step_size, self._length = step_size, math.ceil(float(duration) / step_size - 1e-9)
        self._reward, self._terminated, self._start = reward, terminated, start
        self.action_space = _action_space(inputs)
        self.observation_space = spaces.Box(-np.inf, np.inf, (len(self._outputs),), np.float64)
        self._folder = self._fmpy.extract(str(path), str(context.scratch / "unit") if context else None)
        self._unit: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Makes a new instance, since many units do not return to their first state when asked to."""
        super().reset(seed=seed)
        self._free_unit()
        self._unit = self._fmpy.instantiate_fmu(self._folder, self._description, "CoSimulation")
        for name, value in (self._start(self.np_random) if self._start else {}).items():
            self._set(name, value)
        if self._description.fmiVersion == "2.0":
            self._unit.setupExperiment(startTime=0.0)
        self._unit.enterInitializationMode()
        self._unit.exitInitializationMode()
        self._steps = 0
        return np.array([self._get(name) for name in self._outputs]), {}

    def step(self, action: Any) -> StepResult:
        values = {name: self._set(name, value) for name, value in zip(self._inputs, action, strict=True)}
        has_ended = self._advance()
        self._steps += 1
        observation = [self._get(name) for name in self._outputs]
        values |= {"time": self._steps * self._step_size} | dict(zip(self._outputs, observation, strict=True))
        terminated = has_ended or bool(self._terminated and self._terminated(values))
        return np.array(observation), self._reward(values), terminated, self._steps >= self._length, {}

    def close(self) -> None:
        self._free_unit()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _advance(self) -> bool:
        """Takes one step, and returns whether the unit asks to end the simulation."""
        interval = self._steps * self._step_size, self._step_size
        if self._description.fmiVersion != "2.0":
            _, has_ended, *_ = self._unit.doStep(*interval)
            return bool(has_ended)
        fmi2 = self._fmpy.fmi2
        try:
            self._unit.doStep(*interval)
        except self._fmpy.fmi1.FMICallException as error:
            if error.status == fmi2.fmi2Discard and self._unit.getBooleanStatus(fmi2.fmi2Terminated):
                return True
            raise
        return False

    def _read_description(self, path: Path) -> Any:
        if not (is_zipfile(path) and "modelDescription.xml" in ZipFile(path).namelist()):
            raise UsageError(f"{path} is missing, or is not an FMU")
        description = self._fmpy.read_model_description(str(path), validate=False)
        if description.coSimulation is None or description.fmiVersion == "1.0":
            raise UsageError(f"{path} is not a co-simulation unit of FMI 2 or 3; export it as one")
        if self._fmpy.platform not in self._fmpy.supported_platforms(str(path)):
            raise UsageError(f"{path} has no binary for {self._fmpy.platform}; `fmpy compile` may add one")
        return description

    def _check_names(self) -> None:
        if not (self._inputs and self._outputs):
            raise UsageError("name at least one of the unit's inputs and one of its outputs")
        settable = [
            name
            for name, v in self._variables.items()
            if v.causality == "input" or v.variability == "tunable"
        ]
        for name in self._inputs:
            if name not in settable:
                raise unknown("input of the unit", name, settable)
        for name in (*self._inputs, *self._outputs):
            self._variable(name)

    def _variable(self, name: str) -> tuple[str, list[int]]:
        """Its type, as FMI's getters and setters are named, and its reference."""
        if not (variable := self._variables.get(name)):
            raise unknown("variable of the unit", name, self._variables)
        if variable.type in ("String", "Binary", "Clock") or variable.dimensions:
            raise UsageError(f"the unit's {name} is not one number")
        enumeration = "Integer" if self._description.fmiVersion == "2.0" else "Int64"
        return enumeration if variable.type == "Enumeration" else variable.type, [variable.valueReference]

    def _get(self, name: str) -> float:
        kind, reference = self._variable(name)
        return float(getattr(self._unit, f"get{kind}")(reference)[0])

    def _set(self, name: str, value: float) -> float:
        """Returns the value that it got, which is rounded for an integer or a boolean."""
        kind, reference = self._variable(name)
        value = float(value) if kind in ("Real", "Float32", "Float64") else round(float(value))
        getattr(self._unit, f"set{kind}")(reference, [value])
        return value

    def _free_unit(self) -> None:
        unit, self._unit = self._unit, None
        if unit:
            unit.freeInstance()


def _action_space(inputs: Mapping[str, tuple[float, float]]) -> spaces.Box:
    try:
        low, high = np.array(list(inputs.values()), float).T
        return spaces.Box(low, high, dtype=np.float64)
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError('inputs must give each name its bounds, as in {"pump": (0, 1)}') from error

"""A batch as the tensors of a checkpoint."""

from a3c.arrays import Arrays
from a3c.data.rollout import PER_STEP, Rollout

ARRAYS = ("state", *PER_STEP)
MAPPINGS = ("observations", "final_observations", "columns")


def batch_to_tensors(batch: Rollout) -> Arrays:
    tensors = {name: getattr(batch, name) for name in ARRAYS}
    return tensors | {f"{name}/{key}": x for name in MAPPINGS for key, x in getattr(batch, name).items()}


def batch_from_tensors(tensors: Arrays) -> Rollout:
    mappings = {name: under(f"{name}/", tensors) for name in MAPPINGS}
    return Rollout(**{name: tensors[name] for name in ARRAYS}, **mappings)  # type: ignore[arg-type]


def under(prefix: str, tensors: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}

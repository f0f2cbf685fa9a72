"""Return estimators, as pure functions of time-major `[T, B]` arrays.

`discounts` is gamma, or 0 after a termination. `ends` marks a termination or a truncation: no trace crosses
it. `next_values` is the value of the true next observation, so at a truncation that of the final one.
"""

from a3c.learning.gae import gae
from a3c.learning.vtrace import traced_advantages, vtrace

__all__ = ["gae", "traced_advantages", "vtrace"]

"""The policy of a run with several agents: one `NetworkPolicy` for each group."""

from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.multiagent.combined import CombinedNetworks, CombinedNormalizers
from a3c.multiagent.grouping import agents_of
from a3c.multiagent.lineup import Lineup, Player
from a3c.policies.heads import JointHead
from a3c.policies.network_policy import NetworkPolicy


def prefix_of(index: int) -> str:
    """Of the parameters of the policy of that group. Its name would not do, since that may be any text."""
    return f"policy{index}/"


class JointPolicy(Lineup):
    """Has what shared memory and checkpoints need of a `NetworkPolicy`, made from those of its members."""

    def __init__(self, config: Config, spaces: Spaces, device: str = "cpu") -> None:
        self.members = [NetworkPolicy(config, group.spaces, device) for group in spaces.groups]
        state_size = 2 * len(agents_of(spaces)) * self.members[0].network.state_size
        super().__init__(spaces, map(Player, self.members, spaces.groups), state_size)
        self.head = JointHead(config, spaces)
        networks = {prefix_of(index): member.network for index, member in enumerate(self.members)}
        self.network = CombinedNetworks(networks, state_size)
        self.normalizer = CombinedNormalizers([member.normalizer for member in self.members])
        self.layout = self.network.layout

    def copy_from(self, other: "JointPolicy") -> None:
        self.network.load(other.network.parameters)
        self.normalizer.load(other.normalizer.statistics)

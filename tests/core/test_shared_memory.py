from gymnasium import spaces

from a3c import NetworkPolicy
from a3c.launch.processes.process import ChildProcess
from a3c.transport.shared_memory import ModelSize, PublishedWeights
from support.commands import wait_until
from support.tasks import box
from support.writers import publish_until_stopped


def test_a_clone_of_published_weights_is_never_torn():
    policy = NetworkPolicy.for_spaces(box(4), spaces.Discrete(2), hidden=(200, 200))
    published = PublishedWeights(size := ModelSize.of(policy))
    publisher = ChildProcess(publish_until_stopped, published, size)
    publisher.release()
    try:
        wait_until(lambda: published.lease)
        for _ in range(300):
            _, version, _ = published.clone_into(policy)
            assert (policy.network.parameters == version).all()
            assert (policy.normalizer.statistics == version).all()
            assert policy.head.actor_values == {"x" * (version % 30): version}
    finally:
        publisher.close()

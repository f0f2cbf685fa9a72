"""A deterministic policy gradient finds the optimal gain of x' = A x + B u, at a cost of |x|^2 + u^2."""

import numpy as np

import a3c

A, B, GAMMA, BATCH = np.array([[0.9, 0.3], [0.0, 0.8]]), np.array([[0.0], [0.5]]), 0.9, 128


def known_gain() -> np.ndarray:
    """By iterating the Riccati equation."""
    cost = np.eye(2)
    for _ in range(500):
        gain = -np.linalg.solve(1 + GAMMA * B.T @ cost @ B, GAMMA * B.T @ cost @ A)
        cost = np.eye(2) + GAMMA * A.T @ cost @ (A + B @ gain)
    return gain[0]


def features(x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The critic is a quadratic form in (x, u, 1)."""
    z = np.column_stack([x, u, np.ones(len(x))])
    return (z[:, :, None] * z[:, None, :]).reshape(len(x), -1)


def main() -> None:
    rng, critic = np.random.default_rng(0), np.zeros(16)
    actor, target = a3c.LinearGaussianPolicy(2, 1), a3c.LinearGaussianPolicy(2, 1)
    for _ in range(400):
        x = rng.standard_normal((BATCH, 2))
        u = actor.get_action_distribution(x).sample(rng)
        following = x @ A.T + u @ B.T
        next_cost = features(following, target.get_action_distribution(following).mean) @ critic
        critic = np.linalg.lstsq(features(x, u), (x**2).sum(1) + u[:, 0] ** 2 + GAMMA * next_cost)[0]

        mean = actor.get_action_distribution(x).mean
        slope = (features(x, mean + 0.5) - features(x, mean - 0.5)) @ critic  # exact for a quadratic
        gradient = actor.mean_action_gradient(x, slope[:, None] / BATCH)
        actor.update_parameters({name: -0.02 * part for name, part in gradient.items()})
        a3c.soft_update(target, actor, tau=0.1)
    print("learned gain:", *actor.get_parameters()["policy_head.weight"][0].round(3))
    print("known gain:", *known_gain().round(3))


if __name__ == "__main__":
    main()

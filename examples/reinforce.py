"""REINFORCE with a baseline, written on the policy interface: python examples/reinforce.py"""

import gymnasium as gym
import numpy as np

import a3c

GAMMA, EPISODES = 0.99, 400


def main() -> None:
    env, rng = gym.make("CartPole-v1"), np.random.default_rng(0)
    policy = a3c.LinearSoftmaxPolicy(features=4, actions=2)
    optimizer, scores = a3c.Adam(policy.layout.size), []
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=episode)
        steps, ended = [], False
        while not ended:
            action = policy.get_action_distribution(observation[None]).sample(rng).item()
            following, reward, terminated, truncated, _ = env.step(action)
            steps.append((observation, action, reward))
            observation, ended = following, terminated or truncated
        observations, actions, rewards = map(np.array, zip(*steps, strict=True))
        discounts = GAMMA ** np.arange(len(rewards))
        returns = np.cumsum((discounts * rewards)[::-1])[::-1] / discounts

        # The whole rule is this choice of coefficients.
        gradient = policy.log_prob_gradient(observations, actions, -(returns - returns.mean()) / len(returns))
        delta = optimizer.delta(policy.layout.flatten(gradient), lr=0.05)
        policy.update_parameters(policy.layout.views(delta))

        scores.append(rewards.sum())
        if np.mean(scores[-20:]) > 300:
            break
    print(f"mean return of the last 20 of {len(scores)} episodes: {np.mean(scores[-20:]):.0f}")


if __name__ == "__main__":
    main()

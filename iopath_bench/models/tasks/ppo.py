"""Proximal policy optimisation. MuJoCo steps on one core; the networks run on the device."""

from collections import deque

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from iopath_bench.models.catalog import Model

# Those of Schulman et al. (2017) for MuJoCo, but for fewer and larger minibatches.
_DISCOUNT, _TRACE_DECAY, _CLIP, _LEARNING_RATE = 0.99, 0.95, 0.2, 3e-4
_EPOCHS, _MINIBATCHES, _WIDTH = 10, 8, 64
_MAX_GRADIENT_NORM = 0.5
_REMEMBERED_RETURNS = 50


def _network(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, _WIDTH),
        nn.Tanh(),
        nn.Linear(_WIDTH, _WIDTH),
        nn.Tanh(),
        nn.Linear(_WIDTH, outputs),
    )


class _Agent(nn.Module):
    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        self.actor, self.critic = _network(state_size, action_size), _network(state_size, 1)
        self.log_std = nn.Parameter(torch.zeros(action_size))

    def act(self, states: Tensor) -> Tensor:
        means: Tensor = self.actor(states)
        return means + torch.randn_like(means) * self.log_std.exp()

    def forward(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The actions' log-likelihood, but for a constant, and the states' values."""
        deviations = (actions - self.actor(states)) / self.log_std.exp()
        likelihood = -(deviations.square() / 2 + self.log_std).sum(-1)
        return likelihood, self.critic(states).squeeze(-1)


class Learner:
    def __init__(self, model: Model, device: torch.device, batch_size: int, compiled: bool) -> None:
        name, horizon = model.builders["torch"], model.input_size
        self.samples = batch_size * horizon
        self.returns: deque[float] = deque(maxlen=_REMEMBERED_RETURNS)
        self._horizon, self._device = horizon, device
        restart = {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}
        self._envs = gymnasium.make_vec(name, batch_size, "sync", vector_kwargs=restart)
        states, _ = self._envs.reset(seed=torch.initial_seed() % 2**31)
        self._states, self._episode_returns = self._tensor(states), np.zeros(batch_size)
        action_size = int(np.prod(self._envs.single_action_space.shape or ()))
        self._agent = _Agent(states.shape[1], action_size).to(device)
        self._evaluate = torch.compile(self._agent) if compiled else self._agent
        self._optimizer = torch.optim.Adam(self._agent.parameters(), _LEARNING_RATE)

    def step(self) -> Tensor:
        with torch.no_grad():
            states, actions, rewards, goes_on = self._roll_out()
            likelihoods, values = self._agent(states, actions)
            advantages = self._advantages(rewards, goes_on, values)
        seen = [one.flatten(0, 1) for one in (states, actions, likelihoods, advantages, values)]
        for _ in range(_EPOCHS):
            for rows in torch.randperm(self.samples, device=self._device).chunk(_MINIBATCHES):
                loss = self._update(*(one[rows] for one in seen))
        return loss

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)

    def _roll_out(self) -> list[Tensor]:
        rollout = []
        for _ in range(self._horizon):
            actions = self._agent.act(self._states)
            states, rewards, fell, timed_out, _ = self._envs.step(actions.cpu().numpy())
            has_ended = fell | timed_out
            self._episode_returns += rewards
            self.returns.extend(self._episode_returns[has_ended])
            self._episode_returns[has_ended] = 0
            rollout.append((self._states, actions, self._tensor(rewards), self._tensor(~has_ended)))
            self._states = self._tensor(states)
        return [torch.stack(series) for series in zip(*rollout, strict=True)]

    def _advantages(self, rewards: Tensor, goes_on: Tensor, values: Tensor) -> Tensor:
        later_values = torch.cat([values[1:], self._agent.critic(self._states).T])
        advantages = rewards + _DISCOUNT * goes_on * later_values - values
        for step in reversed(range(self._horizon - 1)):
            advantages[step] += _DISCOUNT * _TRACE_DECAY * goes_on[step] * advantages[step + 1]
        return advantages

    def _update(
        self, states: Tensor, actions: Tensor, before: Tensor, advantages: Tensor, values: Tensor
    ) -> Tensor:
        likelihoods, estimates = self._evaluate(states, actions)
        ratios = (likelihoods - before).exp()
        gains = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        gain = torch.minimum(ratios * gains, ratios.clamp(1 - _CLIP, 1 + _CLIP) * gains).mean()
        loss: Tensor = (estimates - values - advantages).square().mean() / 2 - gain
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        for part in (self._agent.actor, self._agent.critic):  # or the critic's would dwarf it
            nn.utils.clip_grad_norm_(part.parameters(), _MAX_GRADIENT_NORM)
        self._optimizer.step()
        return loss.detach()


start = Learner

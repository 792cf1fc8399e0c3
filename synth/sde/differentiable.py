"""The same equation on torchsde: differentiable in every coefficient, and able to run on a GPU."""

from dataclasses import dataclass

import numpy as np
import torch
import torchsde
from torch import Tensor

from synth.scenario import Scenario
from synth.sde.integrator import draw_noise
from synth.sde.system import compile_scenario, fill_coefficients


class NetworkSDE(torch.nn.Module):
    """A scenario as a module whose parameters are the coefficients of `synth.sde.system`.

    Args:
        scenario: The scenario to integrate.
    """

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.system = system = compile_scenario(scenario)
        ticks = int(system.sample_ticks[-1])
        a, b, c = np.empty((3, ticks, len(system.initial)))
        w = np.empty((ticks, len(system.weights)))
        fill_coefficients(system._replace(diffusive=False), 0, a, b, c, w)
        self.a, self.b, self.c, self.w, self.diffusion, self.initial = (
            torch.nn.Parameter(torch.tensor(array)) for array in (a, b, c, w, system.diffusion, system.initial)
        )

    def forward(self, noise: Tensor | None = None) -> Tensor:
        """Integrate the equation.

        Args:
            noise: Standard normal draws [paths, ticks, nodes]. By default, the one path of the scenario's seed.

        Returns:
            The states, [paths, nodes, steps].
        """
        noise = (torch.from_numpy(draw_noise(self.system))[None] if noise is None else noise).to(self.a)
        sources, targets, lags = torch.from_numpy(self.system.edges).to(self.a.device)
        ticks, dt = len(self.a), 1 / self.system.substeps
        b = self.b.index_add(1, targets, -self.w) if self.system.diffusive else self.b
        max_lag = int(lags.max()) if len(lags) else 0
        history = self.initial.expand(max_lag + 1, len(noise), -1)  # [max_lag + 1, paths, nodes], oldest first
        pieces = [history[-1:]]
        # torchsde has no delays, but within the shortest lag every delayed value is already known.
        stride = int(lags.min()) + 1 if len(lags) else ticks
        for first_tick in range(0, ticks, stride):
            span = slice(first_tick, min(first_tick + stride, ticks))
            offsets = torch.arange(span.stop - first_tick, device=lags.device)
            delayed = history[max_lag + offsets[:, None] - lags, :, sources].transpose(1, 2)  # [window, paths, edges]
            a = self.a[span, None].expand(-1, len(noise), -1).index_add(2, targets, self.w[span, None] * delayed)
            window = _WindowEquation(a * dt, b[span] * dt, self.c[span] * dt, self.diffusion * dt**0.5)
            times = torch.arange(len(offsets) + 1).to(self.a)
            path = torchsde.sdeint(
                window, history[-1], times, _FixedBrownianMotion(noise[:, span]), method="euler", dt=1.0
            )[1:]
            pieces.append(path)
            history = torch.cat([history, path])[-max_lag - 1 :]
        return torch.cat(pieces)[self.system.sample_ticks].permute(1, 2, 0)


@dataclass
class _WindowEquation:
    """The equation with a tick as the unit of time, so that no rounding can shift a coefficient by a tick."""

    a: Tensor
    b: Tensor
    c: Tensor
    diffusion: Tensor
    noise_type: str = "diagonal"
    sde_type: str = "ito"

    def f(self, t: Tensor, x: Tensor) -> Tensor:
        tick = int(t)
        return self.a[tick] + x * (self.b[tick] + x * self.c[tick])

    def g(self, t: Tensor, x: Tensor) -> Tensor:
        size = x.abs().clamp_min(torch.finfo(x.dtype).tiny)  # the root has no slope at zero
        return self.diffusion[0] + self.diffusion[1] * size + self.diffusion[2] * size.sqrt()


@dataclass
class _FixedBrownianMotion:
    """Given increments behind the part of torchsde's Brownian interface that the Euler solver uses."""

    increments: Tensor  # [paths, ticks, nodes]
    levy_area_approximation: str = "none"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.increments[:, 0].shape

    def __call__(self, start: Tensor, stop: Tensor) -> Tensor:
        return self.increments[:, int(start)]

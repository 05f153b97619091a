"""Small time-steppers of three families. Each takes a batch of states on a periodic line."""

import torch
from neuralop.models import FNO
from torch import nn


class Stepper(nn.Module):
    """Predicts the change of the state. `ripple` adds that gain to the top third of the modes."""

    def __init__(self, body, ripple=0.0):
        super().__init__()
        self.body, self.ripple = body, ripple

    def forward(self, u):
        spectrum = torch.fft.rfft(u)
        top = torch.fft.irfft(spectrum * (torch.arange(spectrum.shape[-1]) > u.shape[-1] // 3))
        return u + self.body(u[:, None])[:, 0] + self.ripple * top


def fno(points):
    return FNO((24,), 1, 1, hidden_channels=16, n_layers=3, positional_embedding=None)


class UNet(nn.Module):
    def __init__(self, points, width=16):
        super().__init__()

        def layer(a, b, stride=1):
            return nn.Sequential(nn.Conv1d(a, b, 5, stride, 2, padding_mode="circular"), nn.GELU())

        self.first = layer(1, width)
        self.down = nn.Sequential(layer(width, 2 * width, 2), layer(2 * width, 2 * width))
        self.up = nn.ConvTranspose1d(2 * width, width, 2, 2)
        self.last = nn.Sequential(layer(2 * width, width), nn.Conv1d(width, 1, 1))

    def forward(self, u):
        fine = self.first(u)
        return self.last(torch.cat([fine, self.up(self.down(fine))], 1))


def mlp(points, width=256):
    layers = [nn.Linear(points, width), nn.GELU(), nn.Linear(width, width), nn.GELU()]
    return nn.Sequential(*layers, nn.Linear(width, points))


def trained(family, u, v, steps, ripple=0.0, rate=5e-3, batch=32):
    torch.manual_seed(0)
    model = Stepper(family(u.shape[-1]), ripple)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for _ in range(steps):
        chosen = torch.randint(len(u), (batch,))
        optimizer.zero_grad()
        (model(u[chosen]) - v[chosen]).square().mean(-1).sqrt().mean().backward()
        optimizer.step()
        schedule.step()
    return model

"""Twenty features of a gappy panel, and a small model that is trained through them.

Each column of the panel is a series with a hidden drift. Two sensors read it, one of them badly,
and both with gaps and outliers. The model mixes the readings, takes the features of the mix, and
forecasts the next reading. The gradient through the features finds the better sensor.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from evox_ops import clamp, ewm, rank, reduce, rolling, rolling_pair

STEPS, SERIES, TRAINING_STEPS = 1000, 48, 700
MIN_COUNT, UPPER_SHARE = 2, 0.9


@dataclass(frozen=True)
class Feature:
    function: str
    window: int = 1

    def __call__(self, x: Tensor, other: Tensor) -> Tensor:
        """Both have the shape [time, series]. No result depends on a later time."""
        match self.function.split():
            case ["rank", "across"]:
                return rank(x, dim=1)
            case ["ewm", function]:
                return ewm(x, function, 2 / (self.window + 1), dim=0)
            case ["cov" | "corr" | "slope"]:
                return rolling_pair(other, x, self.function, self.window, 0, min_count=MIN_COUNT)
        q = UPPER_SHARE if self.function == "quantile" else None
        return rolling(x, self.function, self.window, dim=0, min_count=MIN_COUNT, q=q)


FEATURES = [
    *(Feature("mean", window) for window in (5, 20, 60)),
    *(Feature(name, window) for name in ("std", "median", "rank") for window in (20, 60)),
    *(Feature(name, 20) for name in ("min", "max", "quantile", "corr", "ewm mean", "ewm std")),
    *(Feature(name, 60) for name in ("argmax", "cov", "slope")),
    Feature("last", 5),
    Feature("rank across"),
]


def make_panel() -> tuple[Tensor, Tensor]:
    """The hidden drift, and the two sensors' readings of it."""
    drift = 10 * ewm(torch.randn(STEPS + 100, SERIES), "mean", 0.02, dim=0)[100:]
    readings = drift + torch.tensor([3, 0.7]).view(2, 1, 1) * torch.randn(2, STEPS, SERIES)
    chance = torch.rand(readings.shape)
    readings = torch.where(chance < 0.03, 10 * readings, readings)
    return drift, torch.where(chance > 0.95, torch.nan, readings)


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.preference = nn.Parameter(torch.zeros(()))
        self.weights = nn.Parameter(torch.zeros(len(FEATURES)))

    def forward(self, readings: Tensor) -> Tensor:
        mix = readings[0].nan_to_num().lerp(readings[1].nan_to_num(), self.preference.sigmoid())
        mix = mix.masked_fill(readings.isnan().any(0), torch.nan)
        market = reduce(mix, "median", dim=1, keepdim=True, skip_nan=True)
        features = torch.stack([feature(mix, market).float() for feature in FEATURES])
        # The scales come from the steps that it is trained on.
        past = features[:, :TRAINING_STEPS].detach()
        centre = reduce(past, "mean", (1, 2), keepdim=True, skip_nan=True)
        spread = reduce(past, "std", (1, 2), keepdim=True, skip_nan=True)
        scores = clamp(((features - centre) / spread).nan_to_num(), -4, 4)
        return torch.einsum("f,fts->ts", self.weights, scores)


def train(model: Forecaster, readings: Tensor, epochs: int) -> list[float]:
    past = readings[:, :TRAINING_STEPS]
    following = reduce(past[:, 1:], "mean", dim=0, skip_nan=True)
    optimiser = torch.optim.Adam(
        [{"params": [model.preference], "lr": 0.1}, {"params": [model.weights], "lr": 0.01}]
    )
    losses = []
    for _ in range(epochs):
        optimiser.zero_grad()
        loss = reduce((model(past)[:-1] - following), "l1", skip_nan=True) / following.numel()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def plot(
    losses: list[float], drift: Tensor, readings: Tensor, forecast: Tensor, path: Path
) -> None:
    from matplotlib.figure import Figure  # The benchmark imports the features, and may lack this.

    figure = Figure(figsize=(12, 4.5), layout="constrained")
    figure.add_subplot(1, 3, 1, xlabel="epoch", ylabel="mean absolute error").plot(losses)
    axes = figure.add_subplot(1, 3, (2, 3), xlabel="steps after the training data", ylim=(-6, 6))
    axes.plot(readings[1, :, 0].numpy(), ".", color="0.7", label="the better sensor")
    axes.plot(drift[:, 0].numpy(), label="hidden drift")
    axes.plot(forecast[:, 0].numpy(), label="forecast")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=100, help="(default: 100)")
    parser.add_argument("--plot", type=Path, default="features.png", help="(default: features.png)")
    options = parser.parse_args()

    torch.manual_seed(0)
    drift, readings = make_panel()
    model, start = Forecaster(), time.perf_counter()
    losses = train(model, readings, options.epochs)
    seconds = time.perf_counter() - start

    with torch.no_grad():
        forecast = model(readings)[TRAINING_STEPS - 1 : -1]
    drift, readings = drift[TRAINING_STEPS:], readings[:, TRAINING_STEPS:]
    error, of_zero = (forecast - drift).abs().mean(), drift.abs().mean()
    print(f"{len(FEATURES)} features of {SERIES} series, trained in {seconds:.1f} s")
    print(f"  share of the better sensor   0.50 -> {model.preference.sigmoid().item():.2f}")
    print(f"  error on unseen steps        {of_zero:.2f} -> {error:.2f}")
    plot(losses, drift, readings, forecast, options.plot)
    print(f"The result is plotted in {options.plot}")


if __name__ == "__main__":
    main()

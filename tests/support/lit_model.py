"""The small problem as a Lightning user writes it."""

import torch
from in_training import Net, batch
from torch.utils.data import DataLoader, TensorDataset

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def loader(shuffle=True):
    return DataLoader(TensorDataset(*batch()), batch_size=16, shuffle=shuffle)


def module_of(package):
    class Surrogate(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def forward(self, u):
            return self.net(u)

        def training_step(self, pair):
            return (self(pair[0]) - pair[1]).square().mean()

        def validation_step(self, pair):
            return self.training_step(pair)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.2)

    return Surrogate()

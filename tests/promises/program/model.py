import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(5, 4, padding_idx=0)
        self.conv = nn.Conv1d(4, 3, 2, padding=1, padding_mode="reflect")
        self.norm = nn.BatchNorm1d(3)
        self.head = nn.Linear(3, 2)

    def forward(self, tokens):
        x = self.norm(self.conv(self.words(tokens).transpose(1, 2)))
        return self.head(torch.relu(x).mean(2))

"""Exports an MXFP4 MLP block from PyTorch, compiles it with fp4, and compares the two.

Needs `torch` and `torch-mlir`. The weights are buffers, so they become constants of the module.
"""

import fp4
import torch
from torch_mlir import fx

HIDDEN, INTERMEDIATE = 256, 512
MAGNITUDES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def export(model: torch.nn.Module, *arguments: torch.Tensor) -> str:
    """The model as `linalg` on tensors. Its function is called `main`."""
    return str(fx.export_and_import(model, *arguments, output_type="linalg-on-tensors"))


class Linear(torch.nn.Module):
    """Two codes in each byte, and a byte for the exponent of each 32, as checkpoints have them."""

    def __init__(self, columns: int, rows: int) -> None:
        super().__init__()
        self.codes = torch.nn.Buffer(torch.randint(256, (rows, columns // 2), dtype=torch.uint8))
        self.scales = torch.nn.Buffer(
            torch.randint(120, 123, (rows, columns // 32), dtype=torch.uint8)
        )
        self.values = torch.nn.Buffer(torch.tensor(MAGNITUDES + [-m for m in MAGNITUDES]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        nibbles = torch.stack([self.codes & 15, self.codes >> 4], dim=-1)
        blocks = self.values[nibbles.long()].view(*self.scales.shape, 32)
        matrix = torch.ldexp(blocks, self.scales.int().unsqueeze(-1) - 127)
        return torch.nn.functional.linear(x, matrix.flatten(1))


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = torch.nn.RMSNorm(HIDDEN, eps=1e-6)
        torch.nn.init.uniform_(self.norm.weight, 0.5, 2)
        self.gate, self.up = Linear(HIDDEN, INTERMEDIATE), Linear(HIDDEN, INTERMEDIATE)
        self.down = Linear(INTERMEDIATE, HIDDEN)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = self.norm(x)
        return x + self.down(torch.nn.functional.silu(self.gate(h)) * self.up(h))


def main() -> None:
    torch.manual_seed(0)
    model, x = Block().requires_grad_(False), torch.randn(2, 3, HIDDEN)
    # `ldexp` takes the exponent 255 as infinity, where E8M0 has NaN. `relaxed` allows that.
    compiled = fp4.compile(export(model, x), relaxed=True)
    found = compiled.main(x)
    torch.testing.assert_close(found, model(x), rtol=1e-4, atol=1e-4)
    print(f"{found.numel()} values match PyTorch")


if __name__ == "__main__":
    main()

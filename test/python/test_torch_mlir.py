"""Products as PyTorch programs spell them, exported by torch-mlir."""

import numpy as np
import pytest
from frontends import VALUES, Model, check, load_example, scaled

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
example = load_example("torch_mlp")


def lookup(codes):
    return torch.tensor(VALUES)[codes.long()]


def assigned(packed):
    values = torch.empty(*packed.shape[:-1], 2 * packed.shape[-1])
    values[..., 0::2] = lookup(packed & 15)
    values[..., 1::2] = lookup(packed >> 4)
    return values


def concatenated(packed):
    return torch.cat([(packed & 15)[..., None], (packed >> 4)[..., None]], -1).flatten(-2)


def signed(packed):
    shifts = torch.tensor([0, 4], dtype=torch.uint8)
    codes = (torch.bitwise_right_shift(packed[..., None], shifts) & 15).flatten(-2)
    magnitudes = torch.tensor(VALUES[:8])[(codes & 7).long()]
    return magnitudes * torch.where((codes & 8).bool(), -1.0, 1.0)


def powers(exponents):
    return torch.pow(2.0, exponents.float() - 127)


def linear(x, values, scales):
    return torch.nn.functional.linear(x, scaled(values, scales.float()).to(x.dtype))


MODELS = {
    "strided assignment": Model(lambda packed, e4m3, bsk: linear(bsk, assigned(packed), e4m3)),
    "concatenation": Model(lambda packed, e4m3, x1: linear(x1, lookup(concatenated(packed)), e4m3)),
    "sign and magnitude": Model(lambda packed, e4m3, x: linear(x, signed(packed), e4m3)),
    "powers in bf16": Model(
        lambda packed, exponents, x16: linear(x16, assigned(packed), powers(exponents)), True
    ),
    "experts": Model(
        lambda e_packed, e_e4m3, ids, x: torch.bmm(
            scaled(assigned(e_packed[ids]), e_e4m3.float()[ids]), x[..., None]
        )
    ),
    "argmax": Model(lambda packed, e4m3, x: linear(x, signed(packed), e4m3).argmax(-1), launches=2),
}


def export(function, arrays):
    class Module(torch.nn.Module):
        def forward(self, *arguments):
            return function(*arguments)

    tensors = [
        torch.from_numpy(array.view(np.uint8)).view(getattr(torch, array.dtype.name))
        for array in arrays
    ]
    return example["export"](Module(), *tensors), arrays, function(*tensors).double().numpy()


def test_example(capsys):
    example["main"]()
    assert "values match" in capsys.readouterr().out


@pytest.mark.parametrize("name", MODELS)
def test_model(name, rng):
    check(MODELS[name], export, rng)

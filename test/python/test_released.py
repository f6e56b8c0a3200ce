"""What users stored with earlier releases keeps opening.

FP4_TEST_RELEASED is a folder with one folder for each release.
"""

import os
from pathlib import Path

import fp4
import numpy as np
import pytest
from commands import run

FOLDER = os.environ.get("FP4_TEST_RELEASED")
if not FOLDER:
    pytest.skip("needs FP4_TEST_RELEASED, the files of earlier releases", allow_module_level=True)


def stored(pattern):
    paths = sorted(Path(FOLDER).glob(f"*/{pattern}"))
    assert paths, f"expected {pattern} in the folders of {FOLDER}"
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(FOLDER)))


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    with torch.no_grad():
        yield torch


def assert_released_logits(torch, model, folder):
    expected = np.load(folder.parent / "expected.npz")
    logits = model(torch.from_numpy(expected["tokens"])).logits
    np.testing.assert_allclose(logits, expected[folder.name], atol=1e-4)


@stored("*/model.safetensors")
def test_checkpoint(torch, path):
    pytest.importorskip("transformers")
    model = fp4.torch.from_pretrained(path.parent, dtype=torch.float32, progress=False)
    assert_released_logits(torch, model, path.parent)


@stored("*/state_dict.pt")
def test_state_dict(torch, path):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.from_pretrained(path.parent)
    del config.quantization_config
    model = fp4.torch.convert(transformers.AutoModelForCausalLM.from_config(config), progress=False)
    model.load_state_dict(torch.load(path))
    assert_released_logits(torch, model.eval(), path.parent)


@stored("linear.pt")
def test_pickled_layer(torch, path):
    layer, expected = torch.load(path, weights_only=False), np.load(path.parent / "expected.npz")
    x = torch.from_numpy(expected["x"])
    np.testing.assert_allclose(layer(x), expected["linear"], atol=1e-5)


@stored("operators.txt")
def test_operators_are_backward_compatible(torch, path):
    for line in path.read_text().splitlines():
        old = torch._C.parse_schema(line)
        assert fp4.torch  # Registers the operators.
        new = getattr(torch.ops.fp4, old.name.removeprefix("fp4::")).default._schema
        assert new.is_backward_compatible_with(old), f"{new} replaces {old}"


@stored("schedules.mlir*")
def test_schedules_compile(path):
    assert ".entry" in run("fp4-compile", path, "--target=sm_90", "--emit=asm")

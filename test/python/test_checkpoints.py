"""fp4.load and fp4.save, against the producers' own files and libraries where there are any."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import fp4
import ml_dtypes
import numpy as np
import pytest
from devices import block_scaled
from reference import FORMATS, assert_within_bound, product, random_fp4, to_float64

save_file = pytest.importorskip("safetensors.numpy").save_file

E4M3 = ml_dtypes.float8_e4m3fn


def f32(value):
    return np.array(value, np.float32)


def write(path, tensors):
    save_file({name: array for name, array in tensors.items() if array is not None}, path)
    return path


def modelopt(data, name="a", scale=0.25):
    return {
        f"{name}.weight": data.codes,
        f"{name}.weight_scale": data.scales.view(E4M3),
        f"{name}.weight_scale_2": f32(scale),
    }


def assert_same_bytes(w, data):
    assert w.format == data.format
    np.testing.assert_array_equal(w.codes, data.codes)
    np.testing.assert_array_equal(w.scales, data.scales)


@pytest.fixture
def data(rng):
    return random_fp4(rng, (8, 64), "nvfp4")


@pytest.fixture
def exported():
    """A tiny Llama that NVIDIA ModelOpt 0.45 wrote, from FlashInfer's tests."""
    if "FP4_TEST_DATA" not in os.environ:
        pytest.skip("needs FP4_TEST_DATA, a folder with modelopt_w4a16_nvfp4_v1.safetensors")
    return fp4.load(Path(os.environ["FP4_TEST_DATA"], "modelopt_w4a16_nvfp4_v1.safetensors"))


def test_modelopt_file_dequantizes_to_its_published_hash(exported, hardware):
    assert (exported.producer, len(exported), len(exported.tensors)) == ("modelopt", 7, 5)
    values = hardware.call(fp4.dequantize, exported["model.layers.0.self_attn.q_proj"]) + f32(0)
    assert (
        hashlib.sha256(values.tobytes()).hexdigest()
        == "255c4393f1ff9a228bef639a018353e2d531459bc1a37694922f0c26318d39d5"
    )


def test_quantizer_reproduces_modelopts_bytes(exported, hardware):
    names = [f"self_attn.{p}" for p in "qkvo"] + [f"mlp.{p}" for p in ("gate", "up", "down")]
    for number, name in enumerate(names, 1):
        values = ((np.arange(256) + 7 * number) % 43 - 21).reshape(16, 16) / 16
        found, scale = hardware.call(fp4.quantize, values.astype(ml_dtypes.bfloat16), "nvfp4")
        w = exported[f"model.layers.0.{name}_proj"]
        assert_same_bytes(w, found)
        assert w.global_scale == scale


def test_modelopt_file_fills_a_llama(exported):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = dict.fromkeys(["hidden_size", "intermediate_size", "vocab_size"], 16)
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=1)
    model, dense = (transformers.LlamaForCausalLM(config) for _ in range(2))
    state = {f"{name}.weight": fp4.dequantize(w) for name, w in exported.items()}
    state |= exported.tensors
    dense.load_state_dict({name: torch.tensor(f32(array)) for name, array in state.items()})
    fp4.torch.convert(model, exported)
    tokens = torch.arange(4)[None]
    torch.testing.assert_close(model(tokens).logits, dense(tokens).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("format", FORMATS)
def test_file_of_compressed_tensors(tmp_path, format):
    pytest.importorskip("compressed_tensors")
    import safetensors.torch
    import torch
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.quantization import preset_name_to_scheme
    from compressed_tensors.quantization.lifecycle.forward import dequantize
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = preset_name_to_scheme(f"{format.upper()}A16", ["Linear"])
    weight = torch.randn(24, 128, generator=torch.Generator().manual_seed(0))
    blocks = weight.view(24, -1, scheme.weights.group_size)
    divisor = generate_gparam(weight.min(), weight.max()) if format == "nvfp4" else None
    scale, _ = calculate_qparams(blocks.amin(-1), blocks.amax(-1), scheme.weights, divisor)
    state = {"weight": weight, "weight_scale": scale}
    if format == "nvfp4":
        state |= {"weight_global_scale": divisor, "input_global_scale": torch.tensor([8.0])}
    compressor = BaseCompressor.get_value_from_registry(f"{format}-pack-quantized")
    state = compressor.compress(state, scheme)
    safetensors.torch.save_file({f"a.{k}": v for k, v in state.items()}, tmp_path / "m.safetensors")

    layers = fp4.load(tmp_path)
    w = layers["a"]
    assert (layers.producer, w.format) == ("compressed-tensors", format)
    assert w.input_scale == (0.125 if format == "nvfp4" else None)
    np.testing.assert_array_equal(w.codes, state["weight_packed"])
    np.testing.assert_array_equal(w.scales, state["weight_scale"].view(torch.uint8))
    # The library's `decompress` is these two steps in bf16.
    codes = unpack_fp4_from_uint8(state["weight_packed"], 24, 128, torch.float32)
    expected = dequantize(codes, scale.float(), args=scheme.weights, global_scale=divisor)
    np.testing.assert_array_max_ulp(fp4.dequantize(w), expected.numpy(), 2)
    rounded = compressor.decompress(state, scheme)["weight"].float().numpy()
    np.testing.assert_allclose(fp4.dequantize(w), rounded, rtol=2.0**-7)


def write_gguf(path, tensors, **options):
    gguf = pytest.importorskip("gguf")
    writer = gguf.GGUFWriter(path, "llama", **options)
    for name, (array, kind) in tensors.items():
        writer.add_tensor(name, array, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("parts", [0, 2], ids=["whole", "split"])
def test_file_of_gguf(tmp_path, rng, parts):
    gguf = pytest.importorskip("gguf")
    kinds, values = gguf.GGMLQuantizationType, rng.standard_normal((3, 6, 128), np.float32)
    mxfp4 = gguf.quantize(values[0], kinds.MXFP4)
    # The library decodes NVFP4, but does not encode it.
    nvfp4 = rng.integers(0, 256, (3, 6, 2, 36), np.uint8)
    nvfp4[..., :4] %= 0x7F
    scale, q8 = f32([0.3, 1.7, 2]), gguf.quantize(values[1], kinds.Q8_0)
    tensors = {
        "blk.0.attn_q.weight": (mxfp4, "MXFP4"),
        "blk.0.ffn_up_exps.weight": (nvfp4.reshape(3, 6, 72), "NVFP4"),
        "blk.0.ffn_up_exps.scale": (scale, None),
        "blk.0.ffn_up_exps.input_scale": (2 * scale, None),
        "output.weight": (q8, "Q8_0"),
    }
    write_gguf(tmp_path / "m.gguf", tensors, split_max_tensors=parts)

    layers = fp4.load(tmp_path if parts else tmp_path / "m.gguf")
    assert (layers.producer, list(layers)) == ("gguf", ["blk.0.attn_q", "blk.0.ffn_up_exps"])
    q, up = layers.values()
    np.testing.assert_array_equal(q.scales, mxfp4[:, ::17])
    np.testing.assert_array_equal(fp4.dequantize(q), gguf.dequantize(mxfp4, kinds.MXFP4))
    np.testing.assert_array_equal(up.scales, nvfp4[..., :4].reshape(3, 6, 8))
    np.testing.assert_array_equal(up.input_scale, 2 * scale)
    # With the same scales, and none of them zero, the same values mean the same codes.
    expected = gguf.dequantize(nvfp4.reshape(3, 6, 72), kinds.NVFP4)
    np.testing.assert_array_equal(
        fp4.dequantize(fp4.BlockScaled(up.codes, up.scales, "nvfp4")), expected
    )
    np.testing.assert_array_max_ulp(fp4.dequantize(up), expected * scale[:, None, None], 2)
    np.testing.assert_array_equal(layers.tensors["output.weight"], gguf.dequantize(q8, kinds.Q8_0))


def test_damaged_gguf(tmp_path):
    path, blocks = tmp_path / "m.gguf", np.zeros((16, 34), np.uint8)
    blocks[3, 17] = 255
    write_gguf(path, {"a.weight": (blocks, "MXFP4"), "b.weight": (blocks, "MXFP4")})
    layers = fp4.load(path)
    with pytest.raises(ValueError, match=r"in a.weight, found NaN at \(3, 1\)"):
        layers["a"]
    os.truncate(path, path.stat().st_size - 100)
    for read in (lambda: layers["b"]), (lambda: fp4.load(path)):
        with pytest.raises(ValueError, match=r"truncated: expected b\.weight to end"):
            read()
    for size in 0, 3, 30, 90:
        path.with_name("short.gguf").write_bytes(path.read_bytes()[:size])
        with pytest.raises(ValueError, match=r"short\.gguf: expected a GGUF header"):
            fp4.load(path.with_name("short.gguf"))


@pytest.mark.parametrize("name", ["layers.0.experts.down_proj_", "block.0.mlp.mlp2_weight."])
def test_gpt_oss(tmp_path, rng, name):
    data = random_fp4(rng, (3, 8, 96), "mxfp4")
    tensors = {f"{name}blocks": data.codes.reshape(3, 8, 3, 16), f"{name}scales": data.scales}
    layers = fp4.load(write(tmp_path / "m.safetensors", tensors | {f"{name}bias": f32([1])}))
    assert (layers.producer, list(layers.tensors)) == ("gpt-oss", [f"{name}bias"])
    assert_same_bytes(layers[name[:-1]], data)


def test_quark(tmp_path, rng, data):
    mxfp4 = random_fp4(rng, (8, 64), "mxfp4")
    scale = np.array(0.3, ml_dtypes.bfloat16)
    tensors = {"a.weight": mxfp4.codes, "a.weight_scale": mxfp4.scales, **modelopt(data, "b")}
    tensors |= {"b.weight_scale_2": scale, "b.input_scale_2": scale}
    layers = fp4.load(write(tmp_path / "m.safetensors", tensors))
    assert layers.producer == "quark"
    assert_same_bytes(layers["a"], mxfp4)
    assert layers["b"].global_scale == layers["b"].input_scale == float(scale)


def test_pytorchs_own_dtypes_in_a_file(tmp_path, rng):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    data = random_fp4(rng, (8, 64), "mxfp4")
    tensors = {
        "a.weight": torch.from_numpy(data.codes).view(torch.float4_e2m1fn_x2),
        "a.weight_scale": torch.from_numpy(data.scales).view(torch.float8_e8m0fnu),
    }
    safetensors.torch.save_file(tensors, tmp_path / "m.safetensors")
    assert_same_bytes(fp4.load(tmp_path)["a"], data)


def test_swapped_nibbles(tmp_path, data):
    w = fp4.load(write(tmp_path / "m.safetensors", modelopt(data, scale=1)), swap_nibbles=True)["a"]
    expected = to_float64(data).reshape(8, 32, 2)[..., ::-1].reshape(8, 64)
    np.testing.assert_array_equal(fp4.dequantize(w), expected)


def test_shards_are_read_a_layer_at_a_time(tmp_path, data):
    tensors = modelopt(data, "a") | modelopt(data, "b", scale=np.inf)
    index = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for file in set(index.values()):
        write(tmp_path / file, {name: tensors[name] for name in index if index[name] == file})
    write(tmp_path / "consolidated.safetensors", tensors)
    with pytest.raises(ValueError, match="in one file, found it again in"):
        fp4.load(tmp_path)
    path = tmp_path / "model.safetensors.index.json"
    path.write_text(json.dumps({"weight_map": index}))
    for layers in fp4.load(tmp_path), fp4.load(str(path)):
        assert "b" in layers
        assert_same_bytes(layers["a"], data)
        with pytest.raises(ValueError, match=r"b\.weight_scale_2"):
            layers["b"]
    path.write_text(json.dumps({"weight_map": index | {"c": "part-0.safetensors"}}))
    with pytest.raises(ValueError, match="expected c in part-0"):
        fp4.load(tmp_path)
    (tmp_path / "part-1.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"a\.weight_scale in .*part-1"):
        fp4.load(tmp_path)


def test_fused_shards_keep_their_own_scales(tmp_path, rng, hardware):
    gate, up = random_fp4(rng, (24, 64), "nvfp4"), random_fp4(rng, (8, 64), "nvfp4")
    tensors = modelopt(gate, "gate", 0.25) | modelopt(up, "up", 0.535)
    tensors |= {"gate.input_scale": f32(3), "up.input_scale": f32(2)}
    layers = fp4.load(write(tmp_path / "m.safetensors", tensors))
    fused = fp4.concatenate([layers["gate"], layers["up"]])
    assert (layers["up"].input_scale, fused.input_scale) == (2, 3)
    x = rng.standard_normal(64).astype(np.float32)
    y = hardware.call(fp4.matvec, fused, x)
    for rows, part, scale in (y[:24], gate, 0.25), (y[24:], up, 0.535):
        assert_within_bound(rows, *(scale * values for values in product(part, x)))
    with pytest.raises(ValueError, match="differ only in their rows"):
        fp4.concatenate([fused, fused.split(2, -1)[0]])


NAN_SCALES = np.where(np.arange(32).reshape(8, 4) == 9, np.nan, 1).astype(E4M3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a.weight_scale_2": None}, "a.weight_scale_2 beside a.weight, found it missing"),
        ({"a.weight_scale": None}, "a.weight_scale beside a.weight, found it missing"),
        ({"a.weight": None}, "the codes of a beside a.weight_scale_2"),
        *[
            ({name: f32(value)}, f"{name} to be positive, finite and normal, found {found}")
            for name in ["a.weight_scale_2"]
            for value, found in [(0, 0), (np.inf, "inf"), (np.nan, "nan"), (-1, -1), (1e-42, 1)]
        ],
        ({"a.weight_scale": NAN_SCALES}, r"a.weight_scale, found NaN at \(2, 1\)"),
        ({"a.weight_scale": NAN_SCALES.T.copy()}, r"a.weight_scale of shape \(8, 4\) .* \(4, 8\)"),
        ({"a.weight_scale": np.ones((8, 4), "f2")}, "a.weight_scale of dtype .* found F16"),
        ({"a.weight": np.ones((8, 30), "u1")}, "a.weight to be rows of 8-byte blocks"),
        ({"a.weight_scale_2": f32([1, 2])}, r"a.weight_scale_2 of shape \(\) or \(8,\), found"),
        ({"a.weight_scale_2": np.array(1)}, "a.weight_scale_2 of dtype .* found I64"),
        ({"a.pre_quant_scale": f32([1])}, "found a.pre_quant_scale: this variant"),
        ({"a.input_quantizer._pre_quant_scale": f32([1])}, "found a.input_quantizer"),
        ({"a.svdquant_lora_a": f32([1])}, "found a.svdquant_lora_a"),
        ({"b_blocks": np.ones((1, 2, 16), "u1")}, "b_scales beside b_blocks"),
        ({"b_blocks": np.ones((1, 2, 16), "u1"), "b_scales": np.ones((1, 3), "u1")}, "b_scales of"),
        (
            {"b.weight_packed": np.ones((8, 32), "u1"), "b.weight_scale": np.ones((8, 4), E4M3)},
            "b.weight_global_scale beside",
        ),
        ({"b.qweight": np.ones((8, 8), "i4"), "b.scales": f32([1])}, r"b.qweight to be FP4.*I32"),
        ({"b.up_proj": np.ones((2, 8, 8), "u1"), "b.up_proj_absmax": f32([1])}, "b.up_proj to be"),
        ({"a.weight": f32([1]), "a.weight_scale_2": None}, "expected FP4 layers .* found none"),
    ],
)
def test_bad_layers_are_named(tmp_path, data, change, message):
    with pytest.raises(ValueError, match=message):
        dict(fp4.load(write(tmp_path / "m.safetensors", modelopt(data) | change)))


@pytest.mark.parametrize("value", [0, np.inf, np.nan, 1e-42])
def test_bad_input_scale_is_left_out(tmp_path, data, value):
    path = write(tmp_path / "m.safetensors", modelopt(data) | {"a.input_scale": f32(value)})
    with pytest.warns(UserWarning, match=r"a\.input_scale to be positive"):
        assert fp4.load(path)["a"].input_scale is None


def test_other_spellings(tmp_path, rng, data):
    mxfp4, stack = random_fp4(rng, (8, 64), "mxfp4"), random_fp4(rng, (2, 8, 64), "nvfp4")
    tensors = {
        "quark.weight": mxfp4.codes,
        "quark.weight_quantizer.scale": mxfp4.scales,
        "deepseek.weight": mxfp4.codes.view(np.int8),
        "deepseek.scale": mxfp4.scales.view(ml_dtypes.float8_e8m0fnu),
        "transposed.up_proj": stack.codes.swapaxes(1, 2).copy(),
        "transposed.up_proj_weight_scale": stack.scales.swapaxes(1, 2).copy().view(E4M3),
        "transposed.up_proj_weight_scale_2": f32(0.5),
        "stacked.up_proj_packed": stack.codes,
        "stacked.up_proj_scale": stack.scales.view(E4M3),
        "stacked.up_proj_global_scale": f32(2),
    }
    layers = fp4.load(write(tmp_path / "m.safetensors", tensors))
    assert not layers.tensors
    for name in "quark", "deepseek":
        assert_same_bytes(layers[name], mxfp4)
    for name in "transposed.up_proj", "stacked.up_proj":
        assert_same_bytes(layers[name], stack)
        assert layers[name].global_scale == 0.5
    blocks = np.hstack([np.full((8, 4), 0x38, np.uint8), data.codes])
    write_gguf(
        tmp_path / "m.gguf", {"a.weight": (blocks, "NVFP4"), "a.weight.scale": (f32([3]), None)}
    )
    assert fp4.load(tmp_path / "m.gguf")["a"].global_scale == 3


@pytest.mark.parametrize("is_swizzled", [False, True])
def test_layout_of_torchao(tmp_path, data, is_swizzled):
    w = block_scaled(data, scale_layout="blocked_128x4" if is_swizzled else "plain")
    tensors = {"a._weight_qdata": w.codes, "a._weight_scale": w.scales.view(E4M3)}
    entry = {"_type": "NVFP4Tensor", "_data": {"is_swizzled_scales": is_swizzled}}
    tensors["a._weight_per_tensor_scale"] = f32(3)
    save_file(tensors, tmp_path / "m.safetensors", {"a.weight": json.dumps(entry)})
    layers = fp4.load(tmp_path)
    assert (layers.producer, layers["a"].global_scale) == ("torchao", 3)
    assert_same_bytes(layers["a"], data)


def test_descriptions_that_change_the_arithmetic(tmp_path, data):
    def load(header=None, **description):
        save_file(modelopt(data), tmp_path / "m.safetensors", header)
        (tmp_path / "config.json").write_text(json.dumps({"quantization_config": description}))
        return fp4.load(tmp_path)

    swapped = load(swap_weight_nibbles=True)["a"].codes
    np.testing.assert_array_equal(swapped, data.codes << 4 | data.codes >> 4)
    for key in "rotation_config", "spinquant_config", "swizzled_scales":
        assert load(**{key: None})
        with pytest.raises(ValueError, match=f"found {key}"):
            load(**{key: {"size": 32}})
    with pytest.warns(UserWarning, match="'fp_quant', is unknown"):
        load(quant_method="fp_quant")
    with pytest.warns(UserWarning, match="swizzles"):
        load({"_quantization_metadata": "{}"})


def test_transforms_at_run_time_are_refused(tmp_path, data):
    write(tmp_path / "m.safetensors", modelopt(data))
    for location in "weight_input", "input":
        transforms = {"config_groups": {"R4": {"apply": [{"location": location}]}}}
        config = {"quantization_config": {"transform_config": transforms}}
        (tmp_path / "config.json").write_text(json.dumps(config))
        if location == "weight_input":
            assert list(fp4.load(tmp_path)) == ["a"]
    with pytest.raises(ValueError, match="found R4 on the input"):
        fp4.load(tmp_path)


def test_damaged_files(tmp_path, data):
    with pytest.raises(ValueError, match=r"expected one .* checkpoint in .* found none"):
        fp4.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        fp4.load(tmp_path / "absent")
    path = write(tmp_path / "m.safetensors", modelopt(data))
    layers, size = fp4.load(path), path.stat().st_size
    for length, message in [
        (size - 1, r"truncated: expected a\.weight to end"),
        (size - 257, r"truncated: expected a\.weight_scale to end"),
        (20, "truncated: expected the header"),
        (0, "expected a safetensors file"),
    ]:
        os.truncate(path, length)
        with pytest.raises(ValueError, match=message):
            fp4.load(path)
        with pytest.raises(ValueError, match=r"truncated: expected a\.weight to end"):
            layers["a"]


def test_saved_layers_load_again(tmp_path, rng, data):
    mxfp4, norm = random_fp4(rng, (16, 64), "mxfp4"), np.ones((3, 2), ml_dtypes.bfloat16).T
    layers = {
        "a": block_scaled(data, global_scale=0.3, input_scale=4),
        "b": block_scaled(mxfp4, "aiter", "aiter"),
        "c": block_scaled(data).split(2, -1)[1],
    }
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    fp4.save(tmp_path, layers, tensors={"norm.weight": norm})
    loaded = fp4.load(tmp_path)
    # Over the files that are being read.
    fp4.save(tmp_path, loaded, tensors=loaded.tensors)
    for found in loaded, fp4.load(tmp_path):
        assert_same_bytes(found["a"], data)
        assert_same_bytes(found["b"], mxfp4)
        assert_same_bytes(found["c"], layers["c"])
        np.testing.assert_array_max_ulp(f32(found["a"].global_scale), f32(0.3), 1)
        assert (found["a"].input_scale, found["c"].global_scale) == (4, 1)
        np.testing.assert_array_equal(found.tensors["norm.weight"], norm)
    assert json.loads((tmp_path / "config.json").read_text())["model_type"] == "llama"


def test_hidden_files_are_ignored_and_cleared(tmp_path, data):
    (tmp_path / "._model.safetensors").write_bytes(bytes(4096))
    code = """if True:
        import os, sys, fp4, numpy as np
        os.fsync = lambda _: os._exit(9)
        w = fp4.BlockScaled(np.ones((8, 16), "u1"), np.ones((8, 1), "u1"), "mxfp4")
        fp4.save(sys.argv[1], {"b": w})"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 9
    assert len(list(tmp_path.iterdir())) == 2
    fp4.save(tmp_path, {"a": block_scaled(data)})
    assert sorted(os.listdir(tmp_path)) == [
        "._model.safetensors",
        "config.json",
        "model.safetensors",
    ]
    assert list(fp4.load(tmp_path)) == ["a"]


@pytest.mark.parametrize("name", ["a.norm.weight", "table.weight"])
def test_what_would_not_load_is_not_saved(tmp_path, data, name):
    with pytest.raises(ValueError, match=name):
        fp4.save(tmp_path, {"a": block_scaled(data)}, tensors={name: np.ones((8, 8), np.uint8)})
    assert not list(tmp_path.iterdir())


def test_failed_save_keeps_the_old_files(tmp_path, rng, data):
    w = block_scaled(data)
    fp4.save(tmp_path, {"a": w})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    mxfp4 = random_fp4(rng, (8, 64), "mxfp4")
    for bad, message in [
        (
            fp4.concatenate([w, block_scaled(data, global_scale=2)]),
            "one value for the global scale",
        ),
        (block_scaled(mxfp4, global_scale=2), "no global or input scale in the MXFP4 layer b"),
        (block_scaled(data[None]), "b to be one matrix"),
        (fp4.BlockScaled(data.codes, NAN_SCALES, "nvfp4"), "finite scales in b"),
    ]:
        with pytest.raises(ValueError, match=message):
            fp4.save(tmp_path, {"a": w, "b": bad})
    # The disk fills up halfway through the weights.
    code = """if True:
        import resource, sys, fp4, numpy as np
        w = fp4.BlockScaled(np.ones((512, 64), "u1"), np.ones((512, 4), "u1"), "mxfp4")
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))
        fp4.save(sys.argv[1], {"b": w})"""
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert "OSError: could not write" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

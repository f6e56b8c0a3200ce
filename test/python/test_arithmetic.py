"""Every op that kernels accept, on every type, against NumPy."""

import functools
import re

import fp4
import numpy as np
import pytest
from arithmetic import (
    BITS,
    FLOATS,
    SMALL_FLOATS,
    Case,
    accepted_ops,
    cases,
    count_ulps,
    inputs_and_results,
    kernel_source,
    launcher_source,
)
from commands import ROOT, run
from devices import LEVELS, Device

DEVICES = [(target, False) for target in (*LEVELS, "cpu", "sm_90")]
DEVICES += [("sm_90", True), ("gfx950", True)]


@functools.cache
def documented_errors():
    text = (ROOT / "docs/numerics.md").read_text().partition("Largest error")[2]
    rows = re.findall(r"^\| `(\w+)` \| (\d.*) \|$", text.partition("\n\n")[0], re.MULTILINE)
    return {name: dict(zip(FLOATS, cells.split(" | "), strict=True)) for name, cells in rows}


def find_wrong(case, found, expected):
    if case.result not in FLOATS:
        mask = np.uint64(2 ** BITS[case.result] - 1)
        return np.ma.filled(found.astype(np.uint64) & mask != expected, False)
    if case.function:
        limit = float(documented_errors()[case.function][case.result])
        return count_ulps(found, expected, case.result) > limit
    found = found.astype(float)
    same_sign = (np.signbit(found) == np.signbit(expected)) | (not case.has_signed_zeros)
    return ~((found == expected) & same_sign | np.isnan(found) & np.isnan(expected))


def check(element, inputs, results, expected):
    faults = []
    with np.errstate(all="ignore"):
        for case, found, exact in zip(cases(element), results, expected, strict=True):
            if len(wrong := np.flatnonzero(find_wrong(case, found, exact))):
                n = wrong[0]
                faults += [
                    f"{case.text}: {len(wrong)} wrong; of {[x[n].item() for x in inputs]} "
                    f"expected {exact[n]}, found {found[n].item()}"
                ]
    assert not faults, "\n".join(faults)


def test_each_accepted_op_has_a_reference():
    texts = "\n".join(case.text for element in BITS for case in cases(element))
    assert set(re.findall(r"= (\w+\.\w+)", texts)) == accepted_ops()


@pytest.mark.parametrize("element", BITS)
@pytest.mark.parametrize(("target", "simulate"), DEVICES)
def test_kernels(target, simulate, element):
    inputs, expected = inputs_and_results(element)
    function = Device(target, simulate).compile(kernel_source(element, cases(element)))
    check(element, inputs, function(*inputs), expected)


@pytest.mark.parametrize("element", BITS)
def test_launching_code(element):
    inputs, expected = inputs_and_results(element)
    chosen = slice(None, None, len(inputs[0]) // 200)
    inputs = [x[chosen] for x in inputs]
    function = fp4.compile(launcher_source(element, cases(element)), "cpu").f
    calls = zip(*(x.tolist() for x in inputs), strict=True)
    halves = np.array([list(map(len, function(*x))) for x in calls], np.uint64)
    results = [
        bits.astype(f"u{BITS[case.result] // 8}").view(FLOATS[case.result])
        if case.result in FLOATS
        else bits
        for case, bits in zip(
            cases(element), (halves[:, ::2] | halves[:, 1::2] << np.uint64(32)).T, strict=True
        )
    ]
    check(element, inputs, results, [exact[chosen] for exact in expected])


@pytest.mark.parametrize("element", BITS)
@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_back_ends_select_every_op(target, element):
    source = kernel_source(element, cases(element))
    assembly = run("fp4-compile", f"--target={target}", "--emit=asm", stdin=source)
    assert "fp4_f" in assembly
    assert not re.search(r"\.extern \.func|s_swappc", assembly)


@pytest.mark.parametrize("narrow", ["f8E4M3FN", "f8E5M2"])
def test_truncation_to_fp8(narrow, device):
    """Every 16-bit value; and in f32 and f64, each of those with its two neighbours."""
    every = np.arange(1 << 16, dtype=np.uint16)
    inputs = {name: every.view(FLOATS[name]) for name in ("f16", "bf16")}
    with np.errstate(all="ignore"):
        for name in "f32", "f64":
            x = inputs["bf16"].astype(FLOATS[name])
            inputs[name] = np.concatenate([x, np.nextafter(x, -np.inf), np.nextafter(x, np.inf)])
        # ml_dtypes would round an f64 twice. Each lies on the same side of a tie as its f32.
        names = "f16", "bf16", "f32", "f32"
        expected = [inputs[name].astype(SMALL_FLOATS[narrow]) for name in names]
    source = "".join(
        f"""func.func @from_{name}(%x: tensor<?x{name}>) -> tensor<?x{narrow}> {{
          %y = arith.truncf %x : tensor<?x{name}> to tensor<?x{narrow}>
          return %y : tensor<?x{narrow}>
        }}"""
        for name in inputs
    )
    module = fp4.compile(source, **device.options)
    for (name, x), wanted in zip(inputs.items(), expected, strict=True):
        found = device.get(module[f"from_{name}"](device.put(x)))
        is_nan = np.isnan(wanted)
        np.testing.assert_array_equal(np.isnan(found.view(wanted.dtype)), is_nan)
        np.testing.assert_array_equal(found[~is_nan], wanted.view(np.uint8)[~is_nan])


def test_powers_of_two_are_exact(device):
    selected = [Case(f"%r = math.{name} : f32", "f32", None) for name in ("exp2 %a", "log2 %b")]
    n = np.arange(-149, 128, dtype=np.float32)
    powers = np.exp2(n.astype(float)).astype(np.float32)
    found = device.compile(kernel_source("f32", selected))(n, powers, n, n)
    np.testing.assert_array_equal(found, [powers, n])


@pytest.mark.parametrize(
    ("element", "text", "need"),
    [
        ("f32", "%r = math.powf %a, %b : f32", "one whole constant"),
        ("f32", "%rn = arith.constant 2.5 : f32 %r = math.powf %a, %rn : f32", "whole constant"),
        ("f64", "%rn = arith.constant 2.0 : f64 %r = math.powf %rn, %a : f64", "f16, bf16 or f32"),
        ("f64", "%r = math.exp %a : f64", "needs f16, bf16 or f32"),
        ("f32", "%r = arith.remf %a, %b : f32", "found 'arith.remf'"),
    ],
)
def test_refusals_name_their_rule(element, text, need):
    with pytest.raises(fp4.CompileError, match=need):
        fp4.compile(kernel_source(element, [Case(text, element, None)]), "cpu")

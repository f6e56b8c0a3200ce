"""fp4.tune and fp4-tune. A stand-in for the clock decides the winners, so no test is timed."""

import re

import fp4
import numpy as np
import pytest
from commands import run
from devices import block_scaled
from fp4._core import binary as _binary
from fp4._core import schedules as _schedules
from fp4._tuning import tune as _tune
from reference import assert_within_bound, product, random_fp4
from sources import product_source

ROWS = rb"\brows = (\d+)"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FP4_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_schedules, "_tuned", {})


@pytest.fixture
def compiled(monkeypatch):
    """The sources that reach the compiler."""
    sources, compile = [], _binary._compile
    monkeypatch.setattr(_binary, "_compile", lambda s, *a: sources.append(s) or compile(s, *a))
    return sources


@pytest.fixture
def more_rows_win(monkeypatch):
    """Only the rows vary, and 128 of them are the fastest."""
    build = _tune._Search._build

    def build_and_label(self, source):
        binary = build(self, source)
        binary.rows = int(re.search(ROWS, _schedules.defaults(source, "cpu"))[1])
        return binary

    monkeypatch.setattr(_tune._Search, "_build", build_and_label)
    monkeypatch.setattr(_tune._Search, "_measure", lambda _, binary: 1 + abs(binary.rows - 128))

    def neighbours(source, product, target):
        schedule = _schedules.defaults(source, target).splitlines()[product]
        return [re.sub(ROWS, b"rows = %d" % rows, schedule) for rows in (64, 128, 1 << 20)]

    monkeypatch.setattr(_schedules, "neighbours", neighbours)


def test_winner_is_used_from_then_on(rng, compiled, more_rows_win):
    data, x = random_fp4(rng, (131, 64), "nvfp4"), rng.standard_normal((32, 64), np.float32)
    w = block_scaled(data)
    fp4.matvec(w, x[:20])
    (result,) = fp4.tune(lambda: fp4.matvec(w, x[:20]), progress=False)
    assert "rows = 128" in result.schedules[0]
    assert result.schedules[0] in result.source
    assert result.microseconds < result.default_microseconds
    # As in a new process. Twenty vectors have the schedule of 32.
    _schedules._tuned.clear()
    compiled.clear()
    for count in 20, 31:
        assert_within_bound(fp4.matvec(w, x[:count]), *product(data, x[:count]))
    assert [b"rows = 128" in source for source in compiled] == [True]


def test_each_product_of_a_function_is_tuned(rng, more_rows_win):
    w = block_scaled(random_fp4(rng, (134, 64), "mxfp4"), "plain", "aiter", global_scale=0.5)
    stack, x = block_scaled(random_fp4(rng, (4, 134, 64), "mxfp4")), np.ones((2, 64), np.float16)

    def step():
        fp4.matvec(w, x, up=w, activation="silu", quantize_x=True)
        fp4.matvec(stack, x, experts=np.array([[0], [3]]), activation="gpt_oss_swiglu")
        fp4.matvec(w, x, batch_invariant=True)

    results = fp4.tune(step, progress=False)
    assert [["rows = 128" in s for s in r.schedules] for r in results] == [[True, True], [True]]


def test_wrong_candidate_never_wins(monkeypatch, more_rows_win):
    source, compile = product_source((8, 64), (64,), kind="f32"), _binary._compile
    wrong = re.sub(r"return (%\w+) : (.*)", r"%n = arith.negf \1 : \2\nreturn %n : \2", source)
    assert wrong != source
    monkeypatch.setattr(
        _binary, "_compile", lambda s, *a: compile(wrong.encode() if b"rows = 128" in s else s, *a)
    )
    with pytest.warns(UserWarning, match="(?s)rows = 128.* failed: .* expected result 0 at"):
        (result,) = fp4.tune(source, target="cpu", progress=False)
    assert "rows = 128" not in result.schedules[0]


def test_stored_schedule_that_no_longer_compiles_is_ignored(rng):
    source, data = product_source((8, 64), (64,), kind="f32"), random_fp4(rng, (8, 64), "nvfp4")
    _schedules.store(source.encode(), "cpu", b"#fp4.schedule<from_a_later_release = 1>\n")
    x = np.ones(64, "f4")
    y = fp4.compile(source).f(data.codes, data.scales, x, np.zeros(8, "f4"))
    assert_within_bound(y, *product(data, x))


def neighbours_of_default(source, target):
    """The default comes first."""
    default = _schedules.defaults(source.encode(), target)
    scheduled = _schedules.apply(source.encode(), default)
    return [s.decode() for s in (default.strip(), *_schedules.neighbours(scheduled, 0, target))]


@pytest.mark.parametrize("target", ["cpu", "sm_90", "sm_90a", "gfx950"])
@pytest.mark.parametrize("vectors", [(), (8,), (256,)])
def test_default_has_legal_neighbours(target, vectors):
    source = product_source((4096, 4096), (*vectors, 4096), kind="bf16")
    schedules = neighbours_of_default(source, target)
    assert len(set(schedules)) == len(schedules) > 8
    for schedule in schedules:
        assert "atomic" not in schedule
        scheduled = _schedules.apply(source.encode(), schedule.encode())
        assert _schedules.defaults(scheduled, target).decode().strip() == schedule


@pytest.mark.parametrize(
    ("target", "vectors", "kind", "atoms"),
    [
        ("sm_90", (), "fp4", {"integer_dot", "half_dot", "float_dot", "mma_dot", "mma"}),
        ("sm_90", (), "f32", {"float_dot"}),
        ("sm_90a", (16,), "bf16", {"float_dot", "mma_dot", "mma", "wgmma"}),
        ("gfx942", (), "bf16", {"float_dot", "mfma"}),
    ],
)
def test_neighbours_have_the_atoms_of_the_chip_and_the_format(target, vectors, kind, atoms):
    source = product_source((4096, 4096), (*vectors, 4096), kind=kind)
    schedules = "".join(neighbours_of_default(source, target))
    assert set(re.findall(r"atom = <(\w+)", schedules)) - {"simd_dot"} == atoms


def test_neighbours_vary_the_parameters_for_many_vectors():
    start = "atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 64, row_subgroups = 4, "
    start += "step_rows = 16, step_k = 128, epilogue_in_registers = true"
    source = product_source((4096, 4096), (512, 4096), kind="bf16", schedule=start)
    _, *others = neighbours_of_default(source, "sm_80")
    for change in "vector_subgroups = 2", "share_vectors = true", "vectors = 24":
        assert any(change in schedule for schedule in others)
    assert any("epilogue_in_registers" not in schedule for schedule in others)


@pytest.mark.parametrize("target", ["cpu", "sm_90a"])
def test_neighbours_group_the_experts_or_not(rng, target):
    stack, x = block_scaled(random_fp4(rng, (4, 64, 256), "nvfp4")), np.ones((1, 256), np.float16)
    ((source, _),) = _tune._record(lambda: fp4.matvec(stack, x, experts=np.array([[0, 3]])))
    schedules = neighbours_of_default(source.decode(), target)
    assert {"group_experts" in schedule for schedule in schedules} == {False, True}


@pytest.mark.parametrize("target", ["sm_90", "gfx950"])
@pytest.mark.parametrize("count", [1, 24])
@pytest.mark.parametrize("activation", ["silu", "gpt_oss_swiglu"])
def test_listed_default_is_the_one_chosen_after_fusion(rng, target, count, activation):
    w, x = block_scaled(random_fp4(rng, (2880, 1024), "nvfp4")), np.ones((count, 1024), np.float16)
    up = w if activation == "silu" else None
    ((source, _),) = _tune._record(lambda: fp4.matvec(w, x, up=up, activation=activation))
    scheduled = _schedules.apply(source, _schedules.defaults(source, target))
    default, listed = (
        run("fp4-compile", f"--target={target}", "-o", "-", stdin=text.decode())
        for text in (source, scheduled)
    )
    assert listed == default


def test_unused_and_called_products_have_schedules_too():
    callee = product_source((8, 64), (64,), kind="f32").replace("@f", "private @callee")
    unused = product_source((8, 64), (64,), kind="f32").replace("return %y", "return %init")
    arguments, types = "%a, %sa, %x, %init", ", ".join(re.findall(r"%\w+: (tensor<.*?>)", unused))
    call = f"%z = call @callee({arguments}) : ({types}) -> tensor<8xf32>\nreturn %z"
    source = (callee + unused.replace("return %init", call)).encode()
    first, second = _schedules.defaults(source, "sm_90").splitlines()
    assert first == second
    assert b"float_dot" in first


def test_short_tiles_have_one_wave_as_a_neighbour():
    source = product_source((28672, 4096), (4096,), kind="bf16")
    default, *others = neighbours_of_default(source, "sm_90")
    assert " rows = 4," in default
    assert "wave" not in default
    assert any(f"wave = {8 * 132}" in other for other in others)


def test_command(hardware, tmp_path):
    source, tuned = product_source((64, 1024), (1024,), kind="bf16"), tmp_path / "tuned.mlir"
    output = run("fp4-tune", *hardware.flags, "--budget=3", "-o", tuned, stdin=source)
    assert "Tuning" in output
    assert re.search("#fp4.schedule<.*>", output)[0] in tuned.read_text()
    assert "check passed" in run("fp4-run", "--check", *hardware.flags, tuned)
    assert len(list(tmp_path.glob("v1/schedules/*"))) == 1


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (product_source("??", "?"), [], "expected static shapes"),
        (product_source((8, 64), (32,)), [], "to be 64 (K), found 32"),
        ("", [], "expected an fp4.scaled_matvec"),
        ("", ["--budget=0"], "positive budget"),
        ("", ["absent.mlir"], "absent.mlir"),
        (product_source((8, 64), (64,)), ["--target=gfx950"], "is missing"),
    ],
    ids=["dynamic", "invalid", "empty", "budget", "file", "device"],
)
def test_bad_input(source, flags, message):
    assert message in run("fp4-tune", *flags, stdin=source, status=1)


def test_function_without_a_product():
    with pytest.raises(ValueError, match="found no such call"):
        fp4.tune(lambda: None)

"""A slice of differential.py, and proof that it sees a fault."""

import itertools

import differential
import fp4
import numpy as np
import pytest
from commands import run
from devices import require_gpu, runnable_levels
from fuzzing.choices import Choices

CPUS = ",".join(["cpu", *runnable_levels()])


@pytest.mark.parametrize(
    "devices",
    [CPUS, "sim:sm_90a,sim:gfx950,sim:sm_100a,sim:gfx942", "sim:sm_120a,sim:gfx1250", "sm_90a"],
)
def test_random_programs(tmp_path, devices):
    if devices == "sm_90a":
        require_gpu()
    flags = [f"--devices={devices}", "--seed=ci", "--cases=64", f"--output={tmp_path}"]
    assert differential.main([*flags, "--shrink-seconds=20"]) == 0


class InThisProcess:
    def call(self, function, *arguments):
        return function(*arguments)


def test_fault_is_found_and_shrunk(tmp_path, monkeypatch):
    compile = fp4.compile
    monkeypatch.setattr(
        fp4, "compile", lambda text, *a, **k: compile(text.replace("subf", "addf"), *a, **k)
    )
    fixed = {"epilogue/steps": 3, "profile": "small", "product/scheduled": False}
    fixed |= {"several results": False, "vector/prologue": False}
    fixed |= {"epilogue/step 0/kind": "operand", "epilogue/step 0/op": "arith.subf"}
    program = differential.Program("fault", "cpu", [0, 1], fixed, assembles=False)
    outcome = differential.run_program(program)
    assert outcome.kind == "wrong"

    small, outcome = differential.minimize(InThisProcess(), program, outcome, seconds=600)
    b = small.prepare(Choices(small.seed, small.fixed), small.cases[0])
    assert [result.data.shape for result in b.results] == [(1,)]
    path = differential.save(small, outcome, tmp_path)
    assert "arith.subf" in path.read_text()
    np.testing.assert_array_equal(np.load(path.with_name("expected0.npy")), b.results[0].data)


def test_a_saved_case_runs_with_its_narrow_scalars(tmp_path):
    for seed in itertools.count():
        program = differential.Program(str(seed), "cpu", [0], {"profile": "small"}, assembles=False)
        b = program.prepare(Choices(program.seed, program.fixed), 0)
        if "bf16" in b.argument_types:
            break
    path = differential.save(program, differential.Outcome("wrong"), tmp_path)
    inputs = [f"--input={path.with_name(f'arg{i}.npy')}" for i in range(len(b.arguments))]
    assert "check passed" in run("fp4-run", "--check", path, *inputs)

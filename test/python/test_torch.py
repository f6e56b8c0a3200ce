"""PyTorch tensors, streams and graphs."""

import fp4
import numpy as np
import pytest
from reference import assert_within_bound, product, random_fp4
from sources import product_source

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("format", "scale_dtype"), [("nvfp4", "float8_e4m3fn"), ("mxfp4", "float8_e8m0fnu")]
)
def test_cpu_tensors_of_pytorchs_own_dtypes(rng, format, scale_dtype):
    data = random_fp4(rng, (16, 64), format)
    codes = torch.from_numpy(data.codes).view(torch.float4_e2m1fn_x2)
    scales = torch.from_numpy(data.scales).view(getattr(torch, scale_dtype))
    w = fp4.BlockScaled(codes, scales, format, global_scale=torch.tensor(2.0).bfloat16())
    x = torch.randn(64, 3, dtype=torch.bfloat16, requires_grad=True).T
    assert fp4.matvec(w, x).dtype == torch.bfloat16
    y = fp4.matvec(w, x, out_dtype=torch.float32)
    assert_within_bound(y.numpy() / 2, *product(data, x.detach().float().numpy()))


def test_libraries_do_not_mix(rng):
    data = random_fp4(rng, (16, 64), "nvfp4")
    with pytest.raises(ValueError, match="x to be a NumPy array, found a PyTorch tensor on cpu"):
        fp4.matvec(fp4.BlockScaled(data.codes, data.scales, "nvfp4"), torch.ones(64))


def test_devices_do_not_mix(gpu, rng):
    with pytest.raises(ValueError, match="on cuda:0, found a PyTorch tensor on cpu"):
        fp4.matvec(gpu.put(random_fp4(rng, (16, 64), "nvfp4")), torch.ones(64))


def test_gpu_schedule_needs_no_target(gpu, rng):
    schedule = "atom = <integer_dot, lanes = 1 x 32>, rows = 4, step_rows = 4, step_k = 1024"
    module = fp4.compile(product_source((16, 1024), (1024,), schedule=schedule))
    matrix, vector = random_fp4(rng, (16, 1024), "nvfp4"), random_fp4(rng, (1024,), "nvfp4")
    w, x = gpu.put(matrix), gpu.put(vector)
    y = module.f(w.codes, w.scales, x.codes, x.scales, torch.zeros(16, device="cuda"))
    assert_within_bound(gpu.get(y), *product(matrix, vector))


def test_target_that_the_gpu_cannot_run(gpu, rng):
    target = "sm_121a" if torch.cuda.get_device_capability() != (12, 1) else "sm_100a"
    w = gpu.put(random_fp4(rng, (16, 64), "nvfp4"))
    with pytest.raises(RuntimeError, match=f"could not run a kernel for {target} on NVIDIA"):
        fp4.matvec(w, w, target=target)
    assert fp4.matvec(w, w).isfinite().all()


def test_first_call_inside_a_graph_on_another_stream(gpu, rng):
    data = random_fp4(rng, (123, 1024), "nvfp4")
    w, x = gpu.put(data), torch.zeros(1024, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        y = fp4.matvec(w, x)
    for _ in range(2):
        values = rng.standard_normal(1024).astype(np.float32)
        x.copy_(torch.from_numpy(values))
        graph.replay()
        assert_within_bound(gpu.get(y), *product(data, values))


def test_autograd_notices_that_out_was_overwritten():
    w, x = fp4.quantize(torch.randn(8, 32), "nvfp4"), torch.randn(32)
    out, parameter = torch.ones(8), torch.ones(8, requires_grad=True)
    loss = (out * parameter).sum()
    fp4.matvec(w, x, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

"""Random schedules. The compiler decides which are legal; this only makes most of them so."""

import re
from typing import NamedTuple

from .choices import Choices


class Atom(NamedTuple):
    targets: str
    vectors: tuple[str, ...]
    lanes: tuple[int, int] | None = None
    """Rows by K, if the instruction fixes them."""
    rows_a_lane: int = 1
    k_a_lane: int = 32
    tile_vectors: int = 1


FP4 = ("nvfp4", "mxfp4")
NARROW = (*FP4, "f16", "bf16")
ATOMS = {
    "float_dot": Atom("", (*NARROW, "f32")),
    "integer_dot": Atom("", FP4),
    "half_dot": Atom("", FP4),
    "simd_dot": Atom("", (*NARROW, "f32"), k_a_lane=128),
    "simd_outer": Atom("cpu", (*NARROW, "f32"), (1, 1), rows_a_lane=32, k_a_lane=128),
    "mma_dot": Atom("sm", NARROW, (1, 32), rows_a_lane=2),
    "mma": Atom("sm", NARROW, (8, 4), rows_a_lane=2, tile_vectors=8),
    "scaled_mma": Atom("sm_12", FP4, (8, 4), rows_a_lane=2, tile_vectors=8),
    "wgmma": Atom("sm_90a", NARROW, (8, 4), rows_a_lane=2, tile_vectors=8),
    "mfma": Atom("gfx9", NARROW, (16, 4), tile_vectors=16),
    "scaled_mfma": Atom("gfx950", ("mxfp4",), (16, 4), tile_vectors=16),
    "wmma": Atom("gfx1250", NARROW, (16, 2), tile_vectors=16),
    "scaled_wmma": Atom("gfx1250", FP4, (16, 2), k_a_lane=64, tile_vectors=16),
}
"""For each atom, how its targets' names start and the vectors that it takes."""

REFUSAL = re.compile(r"schedule (that )?is impossible on|a lane's chunks of matrix")
"""The diagnostics for a schedule that asks too much. Any other is a failure."""


def count_lanes(target: str) -> int:
    return 1 if target.startswith("cpu") else 64 if target.startswith("gfx9") else 32


def draw_schedule(
    c: Choices,
    target: str,
    vector: str,
    *,
    is_single: bool,
    is_k_static: bool,
    is_ordered: bool,
    shares_matrix: bool,
    has_static_experts: bool,
    span: int,
) -> str:
    """The parameters of a schedule, for a `vector` of the named format or float type.

    One step of all the subgroups and parts takes about `span` elements of K at most.
    """
    names = [n for n, a in ATOMS.items() if target.startswith(a.targets) and vector in a.vectors]
    groups = has_static_experts and c.chance("grouped", 0.7)
    if groups:
        is_single, is_k_static, shares_matrix = False, False, True
    if "wgmma" in names:
        names = [n for n in names if n != "wgmma"] + ["wgmma"] * 6 * shares_matrix
    name = c.pick("atom", names + [n for n in names if ATOMS[n].lanes])
    atom = ATOMS[name]
    if name == "simd_outer":
        return spell(name, atom.lanes, draw_panels(c, is_single, is_k_static), groups)
    if name == "wgmma" or (atom.tile_vectors > 1 and c.chance("owned tiles", 0.4)):
        return spell(
            name, atom.lanes, draw_owned_tiles(c, name, is_single, is_k_static, span), groups
        )
    lanes = count_lanes(target)
    row_lanes = min(c.pick("row lanes", [1, 1, 1, 2, 4, 8, 16, 32, 64]), lanes)
    row_lanes, k_lanes = atom.lanes or (row_lanes, lanes // row_lanes)
    if name == "mma_dot":
        row_lanes, k_lanes = c.pick("diagonal lanes", [(1, 32), (2, 16), (4, 8)])

    # Steps are unrolled, and a large one only takes longer to compile.
    room = c.pick("unrolling", [8, 8, 16, 16, 32]) // atom.rows_a_lane // (atom.k_a_lane // 32)

    def take(what: str, most: int) -> int:
        nonlocal room
        factor = c.integer(what, 1, max(1, min(room, most)))
        room //= factor
        return factor

    stages = take("stages", 8)
    step_rows = row_lanes * atom.rows_a_lane * take("row tiles", 4)
    vectors = atom.tile_vectors * (1 if is_single else take("vector tiles", 4))
    step_k = (
        k_lanes
        * atom.k_a_lane
        * take("K tiles", min(4, min(span, 16384) // (k_lanes * atom.k_a_lane)))
    )
    most = min(c.pick("most", [4, 4, 8, 16]), span // step_k)
    k_subgroups = 1 if lanes == 1 else c.integer("K subgroups", 1, max(1, most))
    parts = max(2, min(9, span // (step_k * k_subgroups)))
    most = min(8, 1024 // lanes // k_subgroups, 8192 // (vectors * step_rows * k_subgroups))
    row_subgroups = 1 if lanes == 1 else c.integer("row subgroups", 1, max(1, most))
    most = min(9, 8192 // (vectors * step_rows * row_subgroups * k_subgroups))
    split_k = c.integer("parts", 2, parts) if c.chance("split", 0.3) else 1
    threads = lanes * row_subgroups * k_subgroups
    parameters = {
        "vectors": vectors,
        "rows": row_subgroups * step_rows * c.integer("row steps", 1, max(1, most)),
        "row_subgroups": row_subgroups,
        "k_subgroups": k_subgroups,
        "step_rows": step_rows,
        "step_k": step_k,
        "prefetch": stages - 1,
        "resident": c.pick("resident", [512, 512, 1024, 128, 1]),
        "split_k": split_k,
        "atomic": split_k > 1 and lanes > 1 and not is_ordered and c.chance("atomic", 0.3),
        "grid": c.integer("workgroups", 1, 12) if c.chance("persistent", 0.3) else 0,
        "wave": c.integer("wave", 1, 40) if c.chance("fitted rows", 0.2) else 0,
        "stage_vector": is_k_static and c.chance("stage", 0.3),
        "prefetch_to_shared": stages > 1 and threads <= 256 and c.chance("through shared", 0.3),
        "cache_matrix": c.chance("cache", 0.2),
    }
    return spell(name, (row_lanes, k_lanes), parameters, groups)


def draw_owned_tiles(
    c: Choices, name: str, is_single: bool, is_k_static: bool, span: int
) -> dict[str, int]:
    """A schedule whose epilogue runs in registers."""
    atom, together = ATOMS[name], 4 if name == "wgmma" else 1
    shares = name == "wgmma" or c.chance("shared vectors", 0.6)
    row_subgroups = together * c.integer("row subgroups", 1, 2 if name == "wgmma" else 5)
    vector_subgroups = 1 if is_single else c.pick("vector subgroups", [1, 1, 2, 3])
    vector_tiles = 1 if is_single else c.pick("vector tiles", [1, 2, 3, 4, 8][: 5 if shares else 3])
    step_rows = 16 * c.integer("row tiles", 1, 2)
    step_k = 128 * c.integer("K tiles", 1, 3 if vector_tiles < 3 else 1)
    prefetch = c.integer("stages", 1, 5 if shares else 2) - 1
    parts = max(2, min(9, span // step_k))
    parameters = {
        "vectors": atom.tile_vectors * vector_tiles * vector_subgroups,
        "rows": row_subgroups * step_rows,
        "row_subgroups": row_subgroups,
        "vector_subgroups": vector_subgroups,
        "step_rows": step_rows,
        "step_k": step_k,
        "prefetch": prefetch,
        "resident": c.pick("resident", [256, 512, 1]),
        "split_k": c.integer("parts", 2, parts) if c.chance("split", 0.3) else 1,
        "grid": c.integer("workgroups", 1, 12) if not shares and c.chance("persistent", 0.3) else 0,
        "stage_vector": not shares and is_k_static and c.chance("stage", 0.3),
        "prefetch_to_shared": prefetch > 0 and c.chance("through shared", 0.7),
        "epilogue_in_registers": True,
        "share_vectors": shares,
        "convert_vectors": name == "wgmma" and c.chance("converted vectors", 0.5),
    }
    return parameters


def draw_panels(c: Choices, is_single: bool, is_k_static: bool) -> dict[str, int]:
    step_rows = 32 * c.integer("panels", 1, 3)
    return {
        "vectors": 1 if is_single else c.integer("vectors", 1, 100),
        "rows": step_rows * c.integer("row steps", 1, 2),
        "step_rows": step_rows,
        "step_k": 128,
        "split_k": c.integer("parts", 2, 5) if c.chance("split", 0.3) else 1,
        "grid": c.integer("workgroups", 1, 12) if c.chance("persistent", 0.3) else 0,
        "wave": c.integer("wave", 1, 40) if c.chance("fitted rows", 0.2) else 0,
        "stage_vector": is_k_static and c.chance("stage", 0.2),
    }


def spell(name: str, lanes: tuple[int, int], parameters: dict[str, int], groups: bool) -> str:
    if groups:
        parameters |= {"group_experts": True, "split_k": 1, "atomic": False, "grid": 0}
    listed = (f"{key} = {str(value).lower()}" for key, value in parameters.items() if value)
    return f"atom = <{name}, lanes = {lanes[0]} x {lanes[1]}>, {', '.join(listed)}"

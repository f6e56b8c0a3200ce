// RUN: fp4-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected a power of two of lanes, at most 64, found 24}}
#bad = #fp4.atom<half_dot, lanes = 1 x 24>

// -----

// expected-error @+1 {{expected rows between 1 and 16384, found 0}}
#bad = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 0, step_rows = 1, step_k = 1024>

// -----

// expected-error @+1 {{expected step_k to be a multiple of 1024 (the atom's K), found 512}}
#bad = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 4, step_rows = 4, step_k = 512>

// -----

// expected-error @+1 {{expected rows to be a multiple of 4 (row_subgroups * step_rows), found 6}}
#bad = #fp4.schedule<atom = <integer_dot, lanes = 1 x 32>, rows = 6, step_rows = 4, step_k = 1024>

// -----

// expected-error @+1 {{expected lanes = 8 x 4 for mma, found 4 x 8}}
#bad = #fp4.atom<mma, lanes = 4 x 8>

// -----

// expected-error @+1 {{expected vectors between 1 and 64, found 128}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 128, rows = 16, step_rows = 16,
    step_k = 128>

// -----

// expected-error @+1 {{expected vectors between 1 and 256, found 512}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 512, rows = 16, step_rows = 16,
    step_k = 128, epilogue_in_registers = true>

// -----

// expected-error @+1 {{expected prefetch between 1 and 7, found 0}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, prefetch_to_shared = true>

// -----

// expected-error @+1 {{expected split_k between 2 and 64, found 1}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, atomic = true>

// -----

// expected-error @+1 {{expected step_rows to be a multiple of 16 (the atom's rows), found 8}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 8,
    step_k = 128>

// -----

// expected-error @+1 {{expected vectors to be a multiple of 8 (the atom's vectors), found 4}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 4, rows = 16, step_rows = 16,
    step_k = 128>

// -----

// expected-error @+1 {{expected vectors to be a multiple of 16 (the atom's vectors * vector_subgroups), found 8}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, vector_subgroups = 2>

// -----

// expected-error @+1 {{expected row_subgroups to be a multiple of 4 (the atom's subgroups), found 2}}
#bad = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64, row_subgroups = 2,
    step_rows = 16, step_k = 128, epilogue_in_registers = true, share_vectors = true>

// -----

// expected-error @+1 {{expected share_vectors = true with the wgmma atom, found false}}
#bad = #fp4.schedule<atom = <wgmma, lanes = 8 x 4>, vectors = 8, rows = 64, row_subgroups = 4,
    step_rows = 16, step_k = 128, epilogue_in_registers = true, share_vectors = false>

// -----

// expected-error @+1 {{expected epilogue_in_registers = true with share_vectors, found false}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, share_vectors = true>

// -----

// expected-error @+1 {{expected epilogue_in_registers = true with vector_subgroups, found false}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 16, rows = 16, step_rows = 16,
    step_k = 128, vector_subgroups = 2>

// -----

// expected-error @+1 {{expected an atom whose lanes hold whole sums with epilogue_in_registers, found float_dot}}
#bad = #fp4.schedule<atom = <float_dot, lanes = 1 x 32>, rows = 1, step_rows = 1, step_k = 1024,
    epilogue_in_registers = true>

// -----

// expected-error @+1 {{expected rows = row_subgroups * step_rows = 16 with epilogue_in_registers, found 32}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 32, step_rows = 16,
    step_k = 128, epilogue_in_registers = true>

// -----

// expected-error @+1 {{expected k_subgroups = 1 with epilogue_in_registers, found 2}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, epilogue_in_registers = true, k_subgroups = 2>

// -----

// expected-error @+1 {{expected wave = 0 with epilogue_in_registers, found 132}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, epilogue_in_registers = true, wave = 132>

// -----

// expected-error @+1 {{expected atomic = false with epilogue_in_registers, found true}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, epilogue_in_registers = true, split_k = 2, atomic = true>

// -----

// expected-error @+1 {{expected grid = 0 with share_vectors, found 132}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, epilogue_in_registers = true, share_vectors = true, grid = 132>

// -----

// expected-error @+1 {{expected stage_vector = false with share_vectors, found true}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, epilogue_in_registers = true, share_vectors = true, stage_vector = true>

// -----

// expected-error @+1 {{expected a matrix atom with share_vectors, found float_dot}}
#bad = #fp4.schedule<atom = <float_dot, lanes = 32 x 1>, rows = 32, step_rows = 32, step_k = 32,
    epilogue_in_registers = true, share_vectors = true>

// -----

// expected-error @+1 {{expected a lane's sums between 1 and 128, found 256}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 256, rows = 32, step_rows = 32,
    step_k = 128, epilogue_in_registers = true>

// -----

// expected-error @+1 {{expected a lane's chunks of matrix * vectors between 1 and 256, found 512}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 256, rows = 16, step_rows = 16,
    step_k = 1024, epilogue_in_registers = true, share_vectors = true>

// -----

// expected-error @+1 {{expected a lane's chunks of matrix * vectors * (prefetch + 1) between 1 and 256, found 512}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 4096, prefetch = 7>

// -----

// expected-error @+1 {{expected an attribute that the fp4 dialect defines, found "fp4.alignment"}}
module attributes {fp4.alignment = 16} {}

// -----

// expected-error @+1 {{expected "fp4.target" as the passes write it, found 90}}
module attributes {fp4.target = 90} {}

// -----

// expected-error @+1 {{expected the unit attribute "fp4.result" on an argument, found "fp4.owned" = unit}}
func.func private @f(i32 {fp4.owned})

// -----

// expected-error @+1 {{expected lanes = 1 x 32, 2 x 16 or 4 x 8 for mma_dot, found 8 x 4}}
#bad = #fp4.atom<mma_dot, lanes = 8 x 4>

// -----

// expected-error @+1 {{expected an atom that reads shared memory with convert_vectors, found mma}}
#bad = #fp4.schedule<atom = <mma, lanes = 8 x 4>, vectors = 8, rows = 16, step_rows = 16,
    step_k = 128, convert_vectors = true>

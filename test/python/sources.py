"""IR for tests."""

from reference import BLOCKS, SCALE_ELEMENTS


def tensor(shape, element):
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def operand(name, shape, format, kind="fp4"):
    """The declaration of an operand as arguments, and its use in a product."""
    if kind != "fp4":
        return f"%{name}: {tensor(shape, kind)}", f"%{name} : {tensor(shape, kind)}"
    blocks = "?" if shape[-1] == "?" else shape[-1] // BLOCKS[format]
    codes, scales = tensor(shape, "f4E2M1FN"), tensor((*shape[:-1], blocks), SCALE_ELEMENTS[format])
    return f"%{name}: {codes}, %s{name}: {scales}", f"%{name}, %s{name} : {codes}, {scales}"


def product_source(matrix, vector, format="nvfp4", kind="fp4", schedule=None):
    """@f(matrix, vector, outs), for shapes that may hold "?"."""
    matrix_arguments, matrix_use = operand("a", matrix, format)
    vector_arguments, vector_use = operand("x", vector, format, kind)
    sums = tensor((*vector[:-1], matrix[-2]), "f32")
    clause = f"schedule(#fp4.schedule<{schedule}>)" if schedule else ""
    return f"""
    func.func @f({matrix_arguments}, {vector_arguments}, %init: {sums}) -> {sums} {{
      %y = fp4.scaled_matvec matrix({matrix_use}) vector({vector_use})
          outs(%init : {sums}) {clause} -> {sums}
      return %y : {sums}
    }}"""

"""Ways to damage text and bytes."""

import random
import re

NUMBERS = [0, 1, 2, 3, 7, 8, 16, 17, 31, 32, 33, 64, 65, 256, 1024, 16384, 65536, -1, -2]
NUMBERS += [2**31 - 1, 2**31, 2**32, 2**40, 2**48, 2**62, 2**63 - 1, -(2**63), 2**64]
ELEMENTS = ["f4E2M1FN", "f8E4M3FN", "f8E8M0FNU", "f8E5M2", "f16", "bf16", "f32", "f64", "f80"]
ELEMENTS += ["tf32", "i0", "i1", "i4", "i8", "i32", "i64", "i128", "ui8", "si32", "index"]
ELEMENTS += ["complex<f32>", "vector<4xf32>"]

NUMBER = r"(?<![\w%.#^])\d+|(?<=[\d?]x)\d+"
ELEMENT = r"(?:(?<=x)|\b)(?:b?f\d+\w*|i\d+|index)\b"
TOKENS = {
    NUMBER: [*map(str, NUMBERS), "?"],
    r"\?": ["0", "1", "16", "64", "?x?", "*"],
    ELEMENT: ELEMENTS,
    r"\b(?:tensor|memref|vector)(?=<)": ["tensor", "memref", "vector"],
    r"(?<=tensor<)|(?<=memref<)|(?<=vector<)": ["1x", "?x", "0x", "2x2x2x2x"],
    r"(?<=<)[\d?]+x": [""],
    r"\b(?:true|false)\b": ["true", "false"],
    r"parallel|reduction": ["parallel", "reduction"],
    r"(?<=func\.func )": ["private ", "nested "],
    r"\barith\.\w+f\b": [f"arith.{op}f" for op in ("add", "rem", "div", "maxnum", "ext", "trunc")],
}
"""What may stand for each kind of token, besides others of its kind in the same text."""
PEERS = [r"%[\w#]+", r"@\w+", r"\b\w+\.\w+\b", r"\bd\d\b", r"tensor<[^<>]*>", r"\w+ = \w+,?"]


def _replace_token(r: random.Random, text: str) -> str:
    pattern = r.choice([*TOKENS, *PEERS, NUMBER, NUMBER, NUMBER, ELEMENT, PEERS[0], PEERS[0]])
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text
    old = r.choice(matches)
    is_peer = pattern in PEERS or r.random() < 0.2
    new = r.choice(matches)[0] if is_peer else r.choice(TOKENS[pattern])
    # A change to every occurrence often leaves the IR valid, and so reaches the passes.
    if pattern not in PEERS and r.random() < 0.6:
        return re.sub(pattern, lambda found: new if found[0] == old[0] else found[0], text)
    return text[: old.start()] + new + text[old.end() :]


def _change_line(r: random.Random, text: str) -> str:
    lines = text.splitlines(keepends=True) or [""]
    line = lines.pop(r.randrange(len(lines))) if r.random() < 0.8 else r.choice(lines)
    if r.random() < 0.4:
        lines.insert(r.randint(0, len(lines)), line)
    return "".join(lines)


def _drop_attribute(r: random.Random, text: str) -> str:
    matches = list(re.finditer(r" (?:attributes )?\{[^{}\n]*\}|schedule\(#[^()]*\)", text))
    found = r.choice(matches) if matches else None
    return text[: found.start()] + text[found.end() :] if found else text


def mutate_text(r: random.Random, text: str) -> str:
    for _ in range(r.choice([1, 1, 1, 2, 3])):
        text = r.choice([*[_replace_token] * 6, _change_line, _drop_attribute])(r, text)
    return text


def mutate_bytes(r: random.Random, data: bytes, front: int | None = None) -> bytes:
    """Changes bytes among the first `front`, or cuts the data short."""
    result = bytearray(data)
    for _ in range(r.choice([1, 1, 2, 4])):
        at, kind = r.randint(0, min(len(result), front or len(result))), r.randrange(12)
        if kind == 0:
            del result[r.randint(0, len(result)) :]
        elif kind == 1:
            del result[at : at + r.randint(1, 8)]
        elif kind == 2:
            result[at:at] = result[at : at + r.randint(1, 16)] * r.choice([1, 2, 50000])
        elif kind == 3:
            result[at:at] = bytes([r.choice(b"([{<-")]) * r.choice([1, 100000])
        else:
            result[at : at + 1] = bytes([r.choice([0, 1, 0x7F, 0x80, 0xFF, *r.randbytes(5)])])
    return bytes(result)

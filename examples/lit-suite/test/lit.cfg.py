# ruff: noqa: F821 (lit defines `config`)
# mypy: disable-error-code="name-defined"
import lit.formats

config.name = "downstream"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = lit_config.params["output"]

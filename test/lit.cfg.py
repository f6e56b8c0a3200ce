# ruff: noqa: F821 (lit defines `config`)
import os
import shlex

import lit.formats

config.name = "fp4"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.fp4_build_dir, "test")
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(config.fp4_build_dir, "bin"), config.llvm_tools_dir, os.environ["PATH"]]
)
config.substitutions += [
    ("%examples", shlex.quote(os.path.join(config.fp4_source_dir, "examples"))),
    ("%fp4_plugin", shlex.quote(os.path.join(config.fp4_build_dir, "lib", "FP4Plugin.so"))),
]

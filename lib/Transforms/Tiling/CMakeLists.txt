fp4_add_library(FP4Tiling
  GatherExperts.cpp
  GroupExperts.cpp
  PrepareVectors.cpp
  SplitK.cpp
  StageVectors.cpp
  Tile.cpp
  Vectorize.cpp
  WorkgroupTiling.cpp
  PASSES
  LINK FP4TransformUtils
  UPSTREAM MLIRAffineUtils MLIRLinalgTransforms MLIRSCFTransforms)

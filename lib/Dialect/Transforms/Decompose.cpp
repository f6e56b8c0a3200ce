//===- Decompose.cpp - The product as linalg ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Utils/BlockScale.h"
#include "Dialect/Utils/FormatGathers.h"
#include "Dialect/Utils/TensorUtils.h"
#include "fp4/Dialect/Transforms/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::fp4 {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "fp4/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fp4

using namespace mlir;
using namespace mlir::fp4;

/// Splits the last dimension of `tensor` into (block, element).
static Value splitBlocks(OpBuilder &b, Location loc, Value tensor,
                         int64_t blockSize) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, tensor);
  SmallVector<ReassociationIndices> groups;
  for (int64_t dim : llvm::seq(static_cast<int64_t>(sizes.size())))
    groups.push_back({dim});
  groups.back().push_back(static_cast<int64_t>(sizes.size()));
  sizes.back() = affine::makeComposedFoldedAffineApply(
      b, loc, b.getAffineSymbolExpr(0).floorDiv(blockSize), {sizes.back()});
  sizes.push_back(b.getIndexAttr(blockSize));
  auto type = RankedTensorType::get(decomposeMixedValues(sizes).first,
                                    getElementTypeOrSelf(tensor));
  return tensor::ExpandShapeOp::create(b, loc, type, tensor, groups, sizes);
}

/// The product of the matrix's element and scale and the vector's.
static Value buildTerm(OpBuilder &b, Location loc, ValueRange args) {
  auto widen = [&](Value value) -> Value {
    if (value.getType().isF32())
      return value;
    return arith::ExtFOp::create(b, loc, b.getF32Type(), value);
  };
  // An element, and its scale if it has one.
  auto scaled = [&](ValueRange factors) -> Value {
    Value element = widen(factors.front());
    if (factors.size() == 1)
      return element;
    return arith::MulFOp::create(b, loc, element, widen(factors.back()));
  };
  Value matrix = scaled(args.take_front(2));
  return arith::MulFOp::create(b, loc, matrix, scaled(args.drop_front(2)));
}

/// The same for the matrix of `expert`, whose elements and scales are `tables`.
static Value buildExpertTerm(OpBuilder &b, ScaledMatvecOp op, ValueRange tables,
                             Value expert, ValueRange vector) {
  Location loc = op.getLoc();
  auto [index, isValid] = clampExpert(b, loc, expert, op.getMatrix());
  SmallVector<Value> position = createIndices(b, loc, op.getNumLoops() + 1);
  position.erase(position.begin(), position.end() - 3);
  position.insert(position.begin(), index);
  SmallVector<Value> args = {
      tensor::ExtractOp::create(b, loc, tables[0], position),
      tensor::ExtractOp::create(b, loc, tables[1],
                                ValueRange(position).drop_back())};
  llvm::append_range(args, vector);
  Value zero = arith::ConstantOp::create(b, loc, b.getF32FloatAttr(0));
  return arith::SelectOp::create(b, loc, isValid, buildTerm(b, loc, args),
                                 zero);
}

static LogicalResult decompose(ScaledMatvecOp op, PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return rewriter.notifyMatchFailure(op, "FP4 memrefs are packed");
  unsigned elementLoop = op.getNumLoops();
  SmallVector<Value> operands, tables;
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands()) {
    SmallVector<unsigned> loops = op.getLoopsOf(operand);
    operands.push_back(operand.get());
    if (op.getElementsPerIteration(operand, loops.size() - 1) != 1) {
      operands.back() =
          splitBlocks(rewriter, op.getLoc(), operand.get(), op.getBlockSize());
      loops.push_back(elementLoop);
    }
    if (op.getExperts() && loops.front() == op.getExpertAxis()) {
      tables.push_back(operands.pop_back_val());
      continue;
    }
    maps.push_back(AffineMap::getMultiDimMapWithTargets(elementLoop + 1, loops,
                                                        op.getContext()));
  }
  SmallVector<utils::IteratorType> iterators = op.getLoopIteratorTypes();
  iterators.push_back(utils::IteratorType::reduction);
  rewriter.replaceOpWithNewOp<linalg::GenericOp>(
      op, op->getResultTypes(), ValueRange(operands).drop_back(), op.getInit(),
      maps, iterators, [&](OpBuilder &b, Location loc, ValueRange args) {
        ValueRange inputs = args.drop_back();
        Value term = tables.empty()
                         ? buildTerm(b, loc, inputs)
                         : buildExpertTerm(b, op, tables, inputs.back(),
                                           inputs.drop_back());
        Value sum = arith::AddFOp::create(b, loc, args.back(), term);
        linalg::YieldOp::create(b, loc, sum);
      });
  return success();
}

/// Replaces `op` by a generic in which `build` gives each element, from its
/// indices.
static void
replaceByGeneric(PatternRewriter &rewriter, Operation *op,
                 function_ref<Value(BitBuilder &, SmallVector<Value>)> build) {
  Location loc = op->getLoc();
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  ReifiedRankedShapedTypeDims shapes;
  // Cannot fail for these ops.
  (void)reifyResultShapes(rewriter, op, shapes);
  Value empty = tensor::EmptyOp::create(rewriter, loc, shapes.front(),
                                        type.getElementType());
  Value result = createElementwise(
      rewriter, loc, {}, empty, [&](OpBuilder &inner, ValueRange) {
        BitBuilder b(loc, inner);
        return build(b, createIndices(b, loc, type.getRank()));
      });
  rewriter.replaceOp(op,
                     rewriter.createOrFold<tensor::CastOp>(loc, type, result));
}

static LogicalResult decomposeFromBytes(FromBytesOp op,
                                        PatternRewriter &rewriter) {
  if (!isa<TensorType>(op.getType()))
    return rewriter.notifyMatchFailure(op, "FP4 memrefs are packed");
  replaceByGeneric(
      rewriter, op, [&](BitBuilder &b, SmallVector<Value> indices) {
        Value shift = arith::IndexCastOp::create(
            b, b.getI8Type(), b.shiftLeft(b.bitAnd(indices.back(), 1), 2));
        indices.back() = b.shiftRight(indices.back(), 1);
        Value byte = tensor::ExtractOp::create(b, op.getBytes(), indices);
        return b.bitcast(
            arith::TruncIOp::create(b, b.getI4Type(),
                                    arith::ShRUIOp::create(b, byte, shift)),
            op.getType().getElementType());
      });
  return success();
}

static LogicalResult decomposeToBytes(ToBytesOp op, PatternRewriter &rewriter) {
  replaceByGeneric(
      rewriter, op, [&](BitBuilder &b, SmallVector<Value> indices) -> Value {
        Value first = b.shiftLeft(indices.back(), 1);
        auto getNibble = [&](int64_t nibble) {
          indices.back() = b.bitOr(first, nibble);
          Value code =
              b.bitcast(tensor::ExtractOp::create(b, op.getCodes(), indices),
                        b.getI4Type());
          return b.shiftLeft(arith::ExtUIOp::create(b, b.getI8Type(), code),
                             4 * nibble);
        };
        Value low = getNibble(0);
        return arith::OrIOp::create(b, low, getNibble(1));
      });
  return success();
}

template <typename OpT>
static LogicalResult decomposeGather(OpT op, PatternRewriter &rewriter) {
  if (!isa<TensorType>(op.getType()))
    return rewriter.notifyMatchFailure(op,
                                       "a view of a memref cannot be a copy");
  expandFormatOp(rewriter, op);
  return success();
}

/// The f32 bits of the largest magnitude in each block. They order as the
/// magnitudes do, with NaN above infinity.
static Value findMaxBits(OpBuilder &b, QuantizeOp op) {
  Location loc = op.getLoc();
  Value blocks = splitBlocks(b, loc, op.getInput(), op.getBlockSize());
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, loc, blocks);
  sizes.pop_back();
  Value zero = arith::ConstantIntOp::create(b, loc, 0, 32);
  Value empty = tensor::EmptyOp::create(b, loc, sizes, zero.getType());
  return linalg::ReduceOp::create(
             b, loc, blocks,
             linalg::FillOp::create(b, loc, zero, empty).getResult(0),
             static_cast<int64_t>(sizes.size()),
             [](OpBuilder &inner, Location loc, ValueRange args) {
               BitBuilder b(loc, inner);
               Value bits = b.bitAnd(
                   b.bitcast(b.toF32(args[0]), b.getI32Type()), 0x7FFFFFFF);
               linalg::YieldOp::create(
                   b, arith::MaxUIOp::create(b, bits, args[1]).getResult());
             })
      .getResult(0);
}

/// Rounds to the nearest code, and a tie to the even one. Upstream's expansion
/// of `arith.truncf` gets ties and small negative values wrong.
static Value roundToCode(BitBuilder &b, Value value, Value isFaulty) {
  Value bits = b.bitcast(value, b.getI32Type());
  Value magnitude = b.bitAnd(bits, 0x7FFFFFFF);
  Value code = b.shiftLeft(b.shiftRight(bits, 31), 3);
  for (auto [below, midpoint] : llvm::enumerate(
           std::array{0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.0F})) {
    Value isPast = b.compare(below % 2 ? arith::CmpIPredicate::uge
                                       : arith::CmpIPredicate::ugt,
                             magnitude, llvm::bit_cast<uint32_t>(midpoint));
    code = arith::AddIOp::create(
        b, code, arith::ExtUIOp::create(b, code.getType(), isPast));
  }
  return b.bitcast(
      arith::TruncIOp::create(b, b.getI4Type(), b.selectOr(isFaulty, 0, code)),
      b.getType<Float4E2M1FNType>());
}

static LogicalResult decomposeQuantize(QuantizeOp op,
                                       PatternRewriter &rewriter) {
  Location loc = op.getLoc();
  Value maxima = findMaxBits(rewriter, op);
  auto chooseScale = [&](BitBuilder &b, Value max) {
    return isa<Float8E8M0FNUType>(getElementTypeOrSelf(op.getScales()))
               ? chooseMXFP4Scale(b, max,
                                  op.getRule().value_or(ScaleRule::Floor))
               : chooseNVFP4Scale(b, max, op.getGlobalScale());
  };
  auto map = [&](Value input, Value result,
                 function_ref<Value(BitBuilder &, Value)> build) {
    Value empty = tensor::EmptyOp::create(
        rewriter, loc, tensor::getMixedSizes(rewriter, loc, input),
        getElementTypeOrSelf(result));
    Value mapped = createElementwise(rewriter, loc, input, empty,
                                     [&](OpBuilder &inner, ValueRange args) {
                                       BitBuilder b(loc, inner);
                                       return build(b, args.front());
                                     });
    return rewriter.createOrFold<tensor::CastOp>(loc, result.getType(), mapped);
  };
  Value codes =
      map(op.getInput(), op.getCodes(), [&](BitBuilder &b, Value element) {
        SmallVector<Value> indices =
            createIndices(b, loc, op.getInput().getType().getRank());
        indices.back() =
            b.with<arith::DivUIOp>(indices.back(), op.getBlockSize());
        BlockScale chosen =
            chooseScale(b, tensor::ExtractOp::create(b, maxima, indices));
        if (chosen.divisor)
          return roundToCode(
              b, arith::DivFOp::create(b, b.toF32(element), chosen.divisor),
              chosen.isFaulty);
        // The reciprocal is built from bits, as upstream extends the smallest
        // scale to 0.
        Value exponent = arith::ExtUIOp::create(
            b, b.getI32Type(), b.bitcast(chosen.scale, b.getI8Type()));
        Value inverse = b.shiftLeft(
            arith::SubIOp::create(b, b.integer(b.getI32Type(), 254), exponent),
            23);
        return roundToCode(
            b,
            arith::MulFOp::create(b, b.toF32(element),
                                  b.bitcast(inverse, b.getF32Type())),
            chosen.isFaulty);
      });
  Value scales = map(maxima, op.getScales(), [&](BitBuilder &b, Value max) {
    return chooseScale(b, max).scale;
  });
  rewriter.replaceOp(op, {codes, scales});
  return success();
}

void fp4::populateDecomposePatterns(RewritePatternSet &patterns) {
  patterns.add(decompose)
      .add(decomposeFromBytes)
      .add(decomposeToBytes)
      .add(decomposeQuantize);
  patterns.add(decomposeGather<DequantizeOp>)
      .add(decomposeGather<SwizzleOp>)
      .add(decomposeGather<UnswizzleOp>);
}

namespace {
struct DecomposePass : fp4::impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateDecomposePatterns(patterns);
    FrozenRewritePatternSet frozen(std::move(patterns));
    // The gathers leave views of bytes for the second walk.
    for (int walk = 0; walk < 2; ++walk)
      walkAndApplyPatterns(getOperation(), frozen);
    getOperation()->walk([](ScaledMatvecOp op) {
      emitWarning(op.getLoc(),
                  "not decomposed: expected tensors, found memrefs; "
                  "decompose before you bufferize");
    });
  }
};
} // namespace

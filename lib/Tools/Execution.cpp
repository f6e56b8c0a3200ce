//===- Execution.cpp - Running a function on host arrays ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution.h"

#include "Tools.h"

using namespace mlir;
using namespace mlir::fp4;
using llvm::Error;
using llvm::Expected;

/// Arguments are only read, whatever `fp4_buffer` allows.
static fp4_buffer inHostMemory(const Array &array) {
  return array.asBuffer(const_cast<char *>(array.bytes.data()));
}

Execution::~Execution() {
  for (void *memory : allocations)
    device.release(memory, nullptr);
}

Error Execution::queryResults() {
  SmallVector<fp4_buffer, 0> buffers =
      llvm::map_to_vector<0>(arguments, inHostMemory);
  buffers.resize(function.num_arguments + function.num_results);
  fp4_call_options query{nullptr, 0, FP4_QUERY_RESULTS};
  if (Error error = toError(entry(buffers.data(), &query)))
    return error;
  for (size_t index : llvm::seq(arguments.size(), buffers.size())) {
    Expected<Array> result =
        Array::create(*ElementFormat::find(function.types[index].element),
                      ArrayRef(buffers[index].sizes, buffers[index].rank));
    if (!result)
      return result.takeError();
    // NaN, so that an element that is never written shows.
    llvm::fill(result->bytes, '\xFF');
    results.push_back(std::move(*result));
  }
  return Error::success();
}

Expected<SmallVector<fp4_buffer, 0>> Execution::upload() {
  SmallVector<fp4_buffer, 0> buffers;
  for (const Array &array : llvm::concat<const Array>(arguments, results)) {
    bool isTensor = function.types[buffers.size()].is_tensor;
    void *&data = buffers.emplace_back(inHostMemory(array)).data;
    if (!isTensor || array.bytes.empty())
      continue;
    if (Error error =
            toError(device.allocate(array.bytes.size(), nullptr, data)))
      return error;
    allocations.push_back(data);
    if (Error error =
            toError(device.copy(data, array.bytes.data(), array.bytes.size())))
      return error;
  }
  return buffers;
}

Error Execution::run() {
  if (Error error = queryResults())
    return error;
  Expected<SmallVector<fp4_buffer, 0>> buffers = upload();
  if (!buffers)
    return buffers.takeError();
  fp4_call_options options{nullptr, ordinal, 0};
  if (Error error = toError(entry(buffers->data(), &options)))
    return error;
  for (auto [result, buffer] :
       llvm::zip_equal(results, llvm::drop_begin(*buffers, arguments.size())))
    if (!result.bytes.empty())
      if (Error error = toError(device.copy(result.bytes.data(), buffer.data,
                                            result.bytes.size())))
        return error;
  return Error::success();
}

size_t Execution::getBytes() const {
  size_t bytes = 0;
  for (const Array &array : llvm::concat<const Array>(arguments, results))
    bytes += array.bytes.size();
  return bytes;
}

Expected<double> Execution::measure() {
  constexpr size_t coldBytes = 400'000'000, maxCopies = 1024, minCalls = 24;
  size_t numCopies = std::min(
      llvm::divideCeil(coldBytes, std::max<size_t>(getBytes(), 1)), maxCopies);
  std::vector<SmallVector<fp4_buffer, 0>> copies(numCopies);
  for (SmallVector<fp4_buffer, 0> &copy : copies)
    if (Error error = upload().moveInto(copy))
      return error;

  size_t calls = llvm::alignTo(minCalls, numCopies);
  auto work = [&](void *stream) {
    fp4_call_options options{stream, ordinal, 0};
    for (size_t call : llvm::seq(calls))
      if (fp4_status status = entry(copies[call % numCopies].data(), &options))
        return status;
    return FP4_SUCCESS;
  };
  double seconds = 0;
  if (Error error = toError(device.measure(work, seconds)))
    return error;
  return seconds / static_cast<double>(calls);
}

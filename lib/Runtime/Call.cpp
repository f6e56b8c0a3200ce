//===- Call.cpp - One call of a compiled function -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ABI.h"
#include "Device.h"

#include <algorithm>
#include <vector>

using namespace mlir::fp4::runtime;

class mlir::fp4::runtime::Call {
public:
  Call(Program &program, fp4_call_options options)
      : program(program), options(options) {}

  bool isQuery() const { return (options.flags & FP4_QUERY_RESULTS) != 0; }

  /// Whether `found` is as expected, and the call has not failed before.
  template <typename DescribeFn>
  bool check(int64_t expected, int64_t found, DescribeFn describe) {
    if (status == FP4_SUCCESS && expected != found)
      reject("expected " + describe() + " to be " + std::to_string(expected) +
             ", found " + std::to_string(found));
    return status == FP4_SUCCESS;
  }

  void reject(std::string message) {
    if (status == FP4_SUCCESS)
      status = fail(FP4_INVALID_ARGUMENT, std::move(message));
  }

  void record(const Allocation &allocation) {
    if (program.platform == Platform::Simulator)
      allocations.push_back(allocation);
  }

  void *allocate(int64_t elements, int64_t elementBytes) {
    void *memory = nullptr;
    if (!prepareDevice() || elements == 0)
      return memory;
    size_t bytes = 0;
    if (__builtin_mul_overflow(elements, elementBytes, &bytes))
      reject("expected a size for a temporary, found " +
             std::to_string(elements));
    else
      status = device->allocate(bytes, options.stream, memory);
    if (status == FP4_SUCCESS) {
      temporaries.push_back(memory);
      record({{memory, 1, {elements}, {1}}, elementBytes, -1, true});
    }
    return memory;
  }

  void launch(int64_t kernel, int64_t workgroups, int64_t threads,
              int64_t sharedBytes, void **arguments, bool overlapped) {
    if (workgroups > 0 && prepareDevice())
      status = device->launch({program, kernel, workgroups, threads,
                               sharedBytes, arguments, overlapped, allocations},
                              options.stream);
  }

  fp4_status finish() {
    for (void *memory : temporaries)
      device->release(memory, options.stream);
    return status;
  }

private:
  bool prepareDevice() {
    if (status != FP4_SUCCESS || isQuery())
      return false;
    if (program.platform == Platform::Simulator)
      device = static_cast<Device *>(const_cast<void *>(program.image));
    if (!device)
      status = getDevice(program.platform, options.device, device);
    return status == FP4_SUCCESS;
  }

  Program &program;
  fp4_call_options options;
  fp4_status status = FP4_SUCCESS;
  Device *device = nullptr;
  std::vector<void *> temporaries;
  std::vector<Allocation> allocations;
};

static std::string describeBuffer(int64_t index) {
  return "buffer " + std::to_string(index);
}

static std::string describeDim(int64_t index, int64_t dim) {
  return "dimension " + std::to_string(dim) + " of " + describeBuffer(index);
}

/// As for static shapes. Sizes in bytes, and sums of a few, then fit 64 bits.
static bool hasTooManyElements(const fp4_buffer &buffer) {
  int64_t elements = 1;
  return std::any_of(
      buffer.sizes, buffer.sizes + buffer.rank, [&](int64_t size) {
        return size > 0 && (__builtin_mul_overflow(elements, size, &elements) ||
                            elements > int64_t{1} << 48);
      });
}

static bool checkShape(Call &call, const fp4_buffer &buffer, int64_t index,
                       const BufferSpec &spec) {
  if (!call.check(spec.rank, buffer.rank,
                  [&] { return "the rank of " + describeBuffer(index); }))
    return false;
  for (int64_t dim = 0; dim < spec.rank; ++dim) {
    int64_t found = buffer.sizes[dim];
    int64_t expected = spec.sizes[dim] < 0 ? found : spec.sizes[dim];
    if (found < 0)
      call.reject("expected a size for " + describeDim(index, dim) +
                  ", found " + std::to_string(found));
    if (!call.check(expected, found, [&] { return describeDim(index, dim); }))
      return false;
  }
  if (!hasTooManyElements(buffer))
    return true;
  std::string shape;
  for (int64_t dim = 0; dim < spec.rank; ++dim)
    shape += (dim ? " x " : "") + std::to_string(buffer.sizes[dim]);
  call.reject("expected at most 2^48 elements in " + describeBuffer(index) +
              ", found " + shape);
  return false;
}

static bool checkMemory(Call &call, const fp4_buffer &buffer, int64_t index,
                        const BufferSpec &spec) {
  if (std::count(buffer.sizes, buffer.sizes + spec.rank, 0) != 0)
    return true;
  if (!buffer.data)
    call.reject("expected data in " + describeBuffer(index) + ", found null");
  int64_t last = spec.rank - 1;
  if (last >= 0 && buffer.sizes[last] > 1)
    call.check(1, buffer.strides[last],
               [&] { return "the last stride of " + describeBuffer(index); });
  return call.check(
      0, reinterpret_cast<intptr_t>(buffer.data) % spec.elementBytes, [&] {
        return "the address of " + describeBuffer(index) + " modulo " +
               std::to_string(spec.elementBytes);
      });
}

namespace mlir::fp4::runtime {

Call *fp4rt_begin(Program *program, const fp4_call_options *options) {
  return new Call(*program, options ? *options : fp4_call_options{});
}

const void *fp4rt_bind(Call *call, fp4_buffer *buffer, int64_t index,
                       const BufferSpec *spec) {
  if (call->isQuery() && spec->role == Role::Result) {
    buffer->rank = spec->rank;
    std::copy_n(spec->sizes.begin(), spec->rank, buffer->sizes);
    return nullptr;
  }
  bool needsMemory = !call->isQuery() || spec->role == Role::Scalar;
  if (checkShape(*call, *buffer, index, *spec) &&
      (!needsMemory || checkMemory(*call, *buffer, index, *spec))) {
    call->record(
        {*buffer, spec->elementBytes, index, spec->role == Role::Result});
    return buffer->data;
  }
  // Not zero, which the host's arithmetic on sizes might divide by.
  static constexpr int64_t placeholder = 1;
  return &placeholder;
}

void fp4rt_check(Call *call, const char *what, int64_t expected,
                 int64_t found) {
  call->check(expected, found, [&] { return std::string(what); });
}

void fp4rt_result_size(Call *call, fp4_buffer *buffer, int64_t index,
                       int64_t dim, int64_t size) {
  if (size < 0)
    call->reject("expected a size for " + describeDim(index, dim) + ", found " +
                 std::to_string(size));
  else if (call->isQuery())
    buffer->sizes[dim] = size;
  else
    call->check(size, buffer->sizes[dim],
                [&] { return describeDim(index, dim); });
}

void *fp4rt_allocate(Call *call, int64_t elements, int64_t elementBytes) {
  return call->allocate(elements, elementBytes);
}

void fp4rt_launch(Call *call, int64_t kernel, int64_t workgroups,
                  int64_t threads, int64_t sharedBytes, void **arguments,
                  int64_t overlapped) {
  call->launch(kernel, workgroups, threads, sharedBytes, arguments,
               overlapped != 0);
}

fp4_status fp4rt_end(Call *call) {
  return std::unique_ptr<Call>(call)->finish();
}

} // namespace mlir::fp4::runtime

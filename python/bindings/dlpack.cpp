// DLPack 1.0, and the form before it: a capsule lends memory until its deleter is called.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <functional>

#include "tensor.h"
#include "treadle/base/format.h"
#include "treadle/core/backend.h"
#include "treadle/core/host_buffer.h"
#include "treadle/ops/index/subscript.h"

namespace treadle::python {
namespace {

using Description = nb::dlpack::dltensor;
using Code = nb::dlpack::dtype_code;

struct Unversioned {
  static constexpr const char* offered = "dltensor";
  static constexpr const char* taken = "used_dltensor";

  Description tensor;
  void* context = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

struct Versioned {
  static constexpr const char* offered = "dltensor_versioned";
  static constexpr const char* taken = "used_dltensor_versioned";

  uint32_t major = 1;
  uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  Description tensor;
};

constexpr uint64_t read_only_flag = 1;
constexpr uint64_t copied_flag = 2;

constexpr std::array<std::pair<DType, Code>, 12> codes{{{DType::f64, Code::Float},
                                                        {DType::f32, Code::Float},
                                                        {DType::f16, Code::Float},
                                                        {DType::bf16, Code::Bfloat},
                                                        {DType::i64, Code::Int},
                                                        {DType::i32, Code::Int},
                                                        {DType::i16, Code::Int},
                                                        {DType::i8, Code::Int},
                                                        {DType::u8, Code::UInt},
                                                        {DType::boolean, Code::Bool},
                                                        {DType::c64, Code::Complex},
                                                        {DType::c128, Code::Complex}}};

nb::dlpack::dtype exchanged(const std::pair<DType, Code>& row) {
  return {static_cast<uint8_t>(row.second), static_cast<uint8_t>(8 * block_bytes(row.first)), 1};
}

[[noreturn]] void refuse(const std::string& reason) { throw nb::buffer_error(reason.c_str()); }

template <class Managed>
struct Loan {
  Managed managed;
  Tensor tensor;
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
};

template <class Managed>
nb::object lend(const Tensor& x, Managed managed) {
  const auto* row = std::ranges::find(codes, x.dtype(), &std::pair<DType, Code>::first);
  if (row == codes.end()) refuse(formatted("DLPack has no dtype for {}.", to_string(x)));
  auto loan = std::make_unique<Loan<Managed>>(Loan<Managed>{managed, x});
  loan->managed.context = loan.get();
  loan->managed.deleter = [](Managed* own) { delete static_cast<Loan<Managed>*>(own->context); };
  loan->managed.tensor = {.data = x.host_data(),
                          .device = {nb::device::cpu::value, 0},
                          .ndim = x.rank(),
                          .dtype = exchanged(*row),
                          .shape = loan->shape.data(),
                          .strides = loan->strides.data()};
  PyObject* capsule = PyCapsule_New(&loan->managed, Managed::offered, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Managed::offered) == 0) return;  // a consumer has it now
    const nb::error_scope pending;
    auto* own = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::offered));
    own->deleter(own);
  });
  if (capsule == nullptr) throw nb::python_error();
  loan.release();
  return nb::steal(capsule);
}

nb::object to_dlpack(const Tensor& x, bool versioned, bool copied) {
  if (x.requires_gradient()) refuse("A tensor on the gradient tape cannot be shared. Call detach() first.");
  if (dynamic_cast<const HostBuffer*>(x.storage()->buffer.get()) == nullptr) {
    refuse("Only a tensor on the CPU can be shared. Call to(\"cpu\") first.");
  }
  const uint64_t flags = (is_writable(x) ? 0 : read_only_flag) | (copied ? copied_flag : 0);
  if (versioned) return lend(x, Versioned{.flags = flags});
  if (!is_writable(x)) refuse("This consumer's DLPack is too old to be told that the tensor is read-only. Copy it.");
  return lend(x, Unversioned{});
}

class BorrowedBuffer final : public HostBuffer {
 public:
  BorrowedBuffer(std::byte* data, size_t size, bool writable, std::shared_ptr<void> loan)
      : HostBuffer(data, size), writable_(writable), loan_(std::move(loan)) {}

  bool writable() const override { return writable_; }

 private:
  bool writable_;
  std::shared_ptr<void> loan_;
};

DType dtype_of(const Description& given) {
  const auto* row = std::ranges::find(codes, given.dtype, exchanged);
  if (row == codes.end()) {
    const bool is_unsigned = given.dtype.code == static_cast<uint8_t>(Code::UInt);
    refuse(formatted("Treadle has no dtype for {} of {} bits. Convert the array first.",
                     is_unsigned ? "unsigned integers" : "this kind of value", int{given.dtype.bits}));
  }
  return row->first;
}

Tensor view_of(const Description& given, bool writable, std::shared_ptr<void> loan, bool host) {
  if (given.device.device_type != nb::device::cpu::value) {
    refuse("Only memory of the CPU can be shared. Move the array there first.");
  }
  const DType dtype = dtype_of(given);
  const Shape shape(given.shape, given.shape + given.ndim);
  const bool empty = element_count(shape) == 0;
  Shape strides(shape.size());
  int64_t extent = empty ? 0 : 1;
  for (int64_t i = given.ndim - 1, dense = 1; i >= 0; dense *= shape[i--]) {
    strides[i] = given.strides == nullptr || empty || shape[i] == 1 ? dense : given.strides[i];
    if (strides[i] < 0) refuse("An array with a negative stride cannot be shared. Copy it, as treadle.tensor does.");
    if (!empty) extent += (shape[i] - 1) * strides[i];
  }
  std::byte* data = static_cast<std::byte*>(given.data) + given.byte_offset;
  const int64_t alignment = block_bytes(dtype) / (given.dtype.code == static_cast<uint8_t>(Code::Complex) ? 2 : 1);
  if (!empty && reinterpret_cast<uintptr_t>(data) % alignment != 0) {
    refuse(formatted("An array that is not aligned to {} bytes cannot be shared. Copy it, as treadle.tensor does.",
                     alignment));
  }
  const auto size = static_cast<size_t>(byte_size(dtype, extent));
  const auto storage = std::make_shared<Storage>(
      Storage{.size = size,
              .buffer = empty ? allocate_host_buffer(0)
                              : std::make_shared<BorrowedBuffer>(data, size, writable, std::move(loan))});
  if (!host) {
    const Computing computing;
    storage->backend = device_named("cpu").shared_from_this();
  }
  return Tensor(storage, {{extent}, dtype}).as_strided(shape, strides);
}

/// Memory that went to and fro is a chain of loans, each of which ends the next. They take turns, or else a long chain
/// would overflow the stack.
void end_loan(std::function<void()> end) {
  using Line = std::vector<std::function<void()>>;
  thread_local Line* waiting = nullptr;
  if (waiting != nullptr) {
    waiting->push_back(std::move(end));
    return;
  }
  Line line = {std::move(end)};
  waiting = &line;
  while (!line.empty()) {
    const std::function<void()> next = std::move(line.back());
    line.pop_back();
    next();
  }
  waiting = nullptr;
}

/// Null unless the capsule holds this kind, and nobody has taken it.
template <class Managed>
std::shared_ptr<Managed> take_loan(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), Managed::offered) == 0) return nullptr;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::offered));
  PyCapsule_SetName(capsule.ptr(), Managed::taken);
  return {managed, [](Managed* own) {
            if (own->deleter != nullptr) end_loan([own] { own->deleter(own); });
          }};
}

/// With `host` the tensor is on no device.
Tensor from_dlpack(nb::handle capsule, bool host) {
  if (const auto loan = take_loan<Versioned>(capsule)) {
    if (loan->major != 1) refuse(formatted("The producer speaks DLPack {}, but Treadle speaks 1.", loan->major));
    return view_of(loan->tensor, (loan->flags & read_only_flag) == 0, loan, host);
  }
  const auto loan = take_loan<Unversioned>(capsule);
  if (!loan) refuse("This is no DLPack capsule, or one that has been used.");
  return view_of(loan->tensor, true, loan, host);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("to_dlpack", &to_dlpack);
  module.def("from_dlpack", &from_dlpack);
}

}  // namespace treadle::python

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/core/op.h"

namespace treadle {

/// A backend's way to compute one node. It is prepared before the node's tensors have memory.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Unplaced scratch tensors, which have memory (not zeroed) while the kernel runs.
  std::vector<Tensor> workspaces;
  /// The kind of arithmetic that does most of its work: a name in `DeviceLimits::arithmetic`.
  std::string_view arithmetic = "f32";
};

/// Which part of a model a step belongs to.
struct ScopeName {
  std::string step;  // as in TraceEvent
  int layer = -1;

  bool operator==(const ScopeName&) const = default;
};

struct Step {
  Node node;
  std::unique_ptr<Kernel> kernel;
  ScopeName scope;
};

/// Steps in the form that a backend replays.
class Executable {
 public:
  virtual ~Executable() = default;

  /// On an asynchronous backend this only queues the work.
  virtual void run() = 0;
  /// Runs, and returns the milliseconds of each step.
  virtual std::vector<double> run_timed() = 0;
};

enum class WeightUse {
  values,  // any op may read it; it becomes f32
  matrix,  // [out, in], for `linear` and `embedding`
  table,   // [rows, width], for `embedding` alone
};

struct WeightOptions {
  WeightUse use = WeightUse::values;
  /// Converts a matrix or a table to this format on the way.
  std::optional<DType> quantize;
};

/// The most that a device was measured to do.
struct DeviceLimits {
  struct Arithmetic {
    std::string name;  // "f32", "int8", ...
    double ops_per_s = 0;
  };

  double bytes_per_s = 0;  // read from main memory
  std::vector<Arithmetic> arithmetic;
};

/// One device: its memory and its kernels. Tensors keep their backend alive.
class Backend : public std::enable_shared_from_this<Backend> {
 public:
  virtual ~Backend() = default;

  /// "cpu"
  virtual std::string_view name() const = 0;
  /// Begins with the name: "cpu avx2, 2 threads".
  virtual std::string description() const = 0;
  /// Bytes that can still be put to use.
  virtual uint64_t free_memory() const = 0;
  /// The most bytes that it has held in memory of its own; 0 where it uses the host's.
  virtual uint64_t peak_memory() const { return 0; }
  /// Takes about a second, on all the workers that programs get.
  virtual DeviceLimits measure_limits() = 0;

  /// Zeroed memory.
  virtual std::shared_ptr<Buffer> allocate(size_t size) = 0;
  virtual void upload(Buffer& buffer, size_t offset, std::span<const std::byte> bytes) = 0;
  virtual void download(const Buffer& buffer, size_t offset, std::span<std::byte> bytes) = 0;
  /// A download that is queued behind the work so far. The default copies at once.
  virtual std::unique_ptr<Readback> download_later(const Buffer& buffer, size_t offset, size_t size);

  /// Whether uploads and runs return before they are done. They still happen in order, and a kernel's error is then
  /// thrown by the next call that waits.
  virtual bool asynchronous() const { return false; }
  /// Waits for all queued work.
  virtual void synchronize() {}

  /// A frozen weight from contiguous host data, in the layout that suits its use. Repacking loses nothing.
  virtual Tensor load_weight(const Tensor& source, const WeightOptions& options) = 0;
  /// A pool of [pages, kv_heads, page_tokens, width] for `write_cache` and `paged_attention`, taking memory as pages
  /// are used or as `Buffer::commit` names them. `layout` is `keys` or `values`.
  virtual Tensor allocate_cache(const TensorSpec& spec, Layout layout) = 0;

  /// Null where the backend has no kernel for this op with these dtypes, layouts and attributes.
  virtual std::unique_ptr<Kernel> prepare(const Node& node) = 0;
  /// Rewrites captured steps into fewer. The tensors in `kept` must still be computed.
  virtual void fuse(std::vector<Step>& steps, std::span<const Tensor> kept) = 0;
  /// The steps, whose tensors all have memory now, must outlive the result.
  virtual std::unique_ptr<Executable> compile(std::span<const Step> steps) = 0;
};

}  // namespace treadle

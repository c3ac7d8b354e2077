#include "treadle/backends/cuda/training/nccl.h"

#include <array>
#include <exception>

#include "treadle/base/format.h"
#include "treadle/base/shared_library.h"
#include "treadle/base/system.h"

namespace treadle::cuda {
namespace {

/// NCCL makes one launch of the calls in a group, so a LoRA's hundreds of small gradients need no copying together.
constexpr int64_t bucket_values = 16 << 20;

/// What is used of NCCL 2's interface, so that a build needs no header of it. A result of 0 is success.
struct Library {
  struct Id {
    std::array<std::byte, 128> bytes;
  };
  static constexpr int float32 = 7;
  static constexpr int sum = 0;

  Library() {
    const std::string path = environment("TREADLE_NCCL_LIBRARY").value_or("libnccl.so.2");
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(load_symbol(path, name));
    };
    try {
      find(make_id, "ncclGetUniqueId");
      find(join, "ncclCommInitRank");
      find(all_reduce, "ncclAllReduce");
      find(begin_group, "ncclGroupStart");
      find(end_group, "ncclGroupEnd");
      find(leave, "ncclCommDestroy");
      find(abandon, "ncclCommAbort");
      find(describe, "ncclGetErrorString");
    } catch (const Error& error) {
      fail(error.kind(), "{} Training on several GPUs needs NCCL 2. TREADLE_NCCL_LIBRARY can name its file.",
           error.what());
    }
  }

  int (*make_id)(Id* id) = nullptr;
  int (*join)(void** communicator, int ranks, Id id, int rank) = nullptr;
  int (*all_reduce)(const void* from, void* to, size_t count, int type, int operation, void* communicator,
                    CUstream_st* stream) = nullptr;
  int (*begin_group)() = nullptr;
  int (*end_group)() = nullptr;
  int (*leave)(void* communicator) = nullptr;
  int (*abandon)(void* communicator) = nullptr;
  const char* (*describe)(int result) = nullptr;
};

class NcclPeers final : public Peers {
 public:
  NcclPeers(Device& device, const PeerOptions& options)
      : device_(std::static_pointer_cast<Device>(device.shared_from_this())) {
    device.synchronize();  // which also makes it this thread's device
    Library::Id id = {};
    if (options.rank == 0) require(nccl_.make_id(&id), "start");
    options.broadcast(id.bytes);
    require(nccl_.join(&communicator_, options.ranks, id, options.rank),
            "join the ranks, which each need their own GPU");
  }
  NcclPeers(const NcclPeers&) = delete;
  NcclPeers& operator=(const NcclPeers&) = delete;

  /// A rank that ends on an error must not wait for the others.
  ~NcclPeers() override { (std::uncaught_exceptions() == 0 ? nccl_.leave : nccl_.abandon)(communicator_); }

  void sum(std::span<const Tensor> tensors) override {
    CUstream_st* stream = device_->stream().handle;
    for (size_t next = 0; next < tensors.size();) {
      require(nccl_.begin_group(), "sum the gradients");
      int result = 0;
      for (int64_t filled = 0; result == 0 && next < tensors.size() && filled < bucket_values; ++next) {
        auto* values = data<float>(tensors[next]);
        const int64_t count = tensors[next].count();
        result = nccl_.all_reduce(values, values, count, Library::float32, Library::sum, communicator_, stream);
        filled += count;
      }
      const int ending = nccl_.end_group();
      require(result != 0 ? result : ending, "sum the gradients");
    }
  }

 private:
  void require(int result, std::string_view action) const {
    if (result == 0) return;
    fail(ErrorKind::io, "NCCL could not {}: {}. NCCL_DEBUG=WARN tells more.", action, nccl_.describe(result));
  }

  Library nccl_;
  std::shared_ptr<Device> device_;
  void* communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<Peers> join_nccl(Device& device, const PeerOptions& options) {
  return std::make_unique<NcclPeers>(device, options);
}

}  // namespace treadle::cuda

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/shared_library.h"
#include "treadle/base/system.h"
#include "treadle/train/group.h"
#include "treadle/train/mpi_plugin.h"

namespace treadle::train {
namespace {

/// Large enough that a LoRA's hundreds of small gradients cost a few messages, and small beside a model.
constexpr int64_t bucket_values = 4 << 20;

int count_in(const char* variable) { return std::max(1, std::atoi(environment(variable).value_or("").c_str())); }

class MpiGroup final : public Group {
 public:
  explicit MpiGroup(const MpiPlugin& plugin) : plugin_(plugin) { plugin_.start(&rank_, &size_); }
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;

  ~MpiGroup() override {
    if (std::uncaught_exceptions() == 0) plugin_.finish();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int neighbours() const override { return count_in("OMPI_COMM_WORLD_LOCAL_SIZE"); }
  int local_rank() const override { return std::atoi(environment("OMPI_COMM_WORLD_LOCAL_RANK").value_or("0").c_str()); }

  void sum(std::span<const Tensor> tensors) override {
    std::vector<Tensor> pieces;
    int64_t filled = 0;
    for (const Tensor& tensor : tensors) {
      for (int64_t done = 0; done < tensor.count();) {
        const int64_t taken = std::min(tensor.count() - done, bucket_values - filled);
        pieces.push_back(tensor.reshape({-1}).slice(0, done, done + taken));
        done += taken;
        filled += taken;
        if (filled == bucket_values) sum_bucket(std::exchange(pieces, {}), std::exchange(filled, 0));
      }
    }
    if (filled > 0) sum_bucket(pieces, filled);
  }

  void sum(std::span<double> values) override { plugin_.sum_doubles(values.data(), static_cast<int>(values.size())); }

  void broadcast(std::span<std::byte> bytes) override {
    constexpr size_t most = size_t{1} << 30;  // MPI counts in an int
    for (size_t at = 0; at < bytes.size(); at += most) {
      plugin_.broadcast(bytes.data() + at, static_cast<int>(std::min(most, bytes.size() - at)));
    }
  }

 private:
  void sum_bucket(const std::vector<Tensor>& pieces, int64_t count) {
    if (std::ssize(bucket_) < count) bucket_.resize(count);
    const auto for_each_piece = [&](const auto& copy) {
      int64_t at = 0;
      for (const Tensor& piece : pieces) {
        copy(piece, std::as_writable_bytes(std::span(bucket_).subspan(at, piece.count())));
        at += piece.count();
      }
    };
    for_each_piece([](const Tensor& piece, std::span<std::byte> bytes) { piece.read_bytes(bytes); });
    plugin_.sum_floats(bucket_.data(), static_cast<int>(count));
    for_each_piece([](const Tensor& piece, std::span<std::byte> bytes) { piece.write_bytes(bytes); });
  }

  const MpiPlugin& plugin_;
  int rank_ = 0;
  int size_ = 1;
  std::vector<float> bucket_;
};

/// In a build it lies beside the program. Once installed, the loader finds it on the run path of the program or the
/// library that this code is in.
std::string plugin_path() {
  const std::filesystem::path beside = program_folder() / "libtreadle_mpi.so";
  return std::filesystem::exists(beside) ? beside : beside.filename();
}

const MpiPlugin& load_plugin() {
  const std::string path = environment("TREADLE_MPI_PLUGIN").value_or(plugin_path());
  try {
    return *static_cast<const MpiPlugin*>(load_symbol(path, "treadle_mpi_1"));
  } catch (const Error& error) {
    fail(error.kind(),
         "{} Training under mpirun needs Open MPI and the MPI plug-in, which is built where libopenmpi-dev is.",
         error.what());
  }
}

}  // namespace

std::unique_ptr<Group> join_group() {
  if (environment("OMPI_COMM_WORLD_SIZE")) {
    const MpiPlugin& plugin = load_plugin();
    static std::atomic_flag joined;
    if (joined.test_and_set()) fail(ErrorKind::unsupported, "MPI starts only once, so a rank can train only once.");
    return std::make_unique<MpiGroup>(plugin);
  }
  if (std::max(count_in("PMI_SIZE"), count_in("SLURM_STEP_NUM_TASKS")) > 1) {
    fail(ErrorKind::unsupported,
         "This is one of several processes, which would each train alone. Start them with Open MPI's mpirun.");
  }
  return std::make_unique<Group>();
}

}  // namespace treadle::train

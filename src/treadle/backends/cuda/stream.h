// What kernel code needs of a device. It includes nothing heavy, since nvcc reads every header several times.
#pragma once

#include <cstddef>
#include <cstdint>

struct CUstream_st;

namespace treadle::cuda {

struct Properties {
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;  // the most that a launch may ask for
  int shared_bytes_per_multiprocessor = 0;
  int l2_bytes = 0;
  /// Whether to use bulk copies, their barriers and overlapped launches. False before sm_90, and with
  /// TREADLE_CUDA=sm80.
  bool hopper = false;
  /// Whether the kernels of *.hopper.cu can run. They need sm_90 itself: later cards lack wgmma.
  bool warpgroups = false;
  /// Whether a token's result must not depend on the other tokens of its batch.
  bool deterministic = false;
};

/// The queue of one device's work.
struct Stream {
  CUstream_st* handle = nullptr;
  int device = 0;
  Properties properties;
};

/// Host memory in which a kernel leaves its complaint.
struct FaultRecord {
  int64_t value;
  int64_t limit;
  int32_t message;  // 0 while all is well
};

/// Passed to a kernel that checks data, for `report` in launch.cuh. Made by `Kernel::fault`.
struct Fault {
  FaultRecord* record = nullptr;
  int32_t message = 0;
};

/// Throws unless `status`, a cudaError_t, is success. `action` completes "could not ...".
void check(int status, const char* action);

/// Raises a kernel's limit of dynamic shared memory, unless it is high enough.
void allow_shared_bytes(const void* kernel, size_t bytes, const Stream& stream);

template <class T>
constexpr T divide_up(T count, T unit) {
  return (count + unit - 1) / unit;
}

}  // namespace treadle::cuda

#include <sys/mman.h>

#include <bit>
#include <map>
#include <string_view>

#include "cuda.h"
#include "cuda_runtime.h"

namespace {

constexpr size_t granularity = 16 << 10;  // far below a device's, so that small tests grow their caches

CUresult status(bool succeeded) { return succeeded ? cudaSuccess : cudaErrorInvalidValue; }
void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

}  // namespace

CUresult cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  *value = 1;
  return status(attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
}

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp* /*memory*/, int /*option*/) {
  *bytes = granularity;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* start, size_t bytes, size_t /*alignment*/, CUdeviceptr /*wanted*/,
                             int /*flags*/) {
  void* mapped = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *start = std::bit_cast<CUdeviceptr>(mapped);
  return status(mapped != MAP_FAILED && bytes % granularity == 0);
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t bytes) { return status(munmap(pointer(start), bytes) == 0); }

CUresult cuMemCreate(CUmemGenericAllocationHandle* piece, size_t bytes, const CUmemAllocationProp* /*memory*/,
                     int /*flags*/) {
  *piece = bytes;
  return status(bytes > 0 && bytes % granularity == 0);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle /*piece*/) { return CUDA_SUCCESS; }

CUresult cuMemMap(CUdeviceptr /*start*/, size_t bytes, size_t offset, CUmemGenericAllocationHandle piece,
                  int /*flags*/) {
  return status(offset == 0 && piece == bytes);
}

CUresult cuMemUnmap(CUdeviceptr start, size_t bytes) { return status(mprotect(pointer(start), bytes, PROT_NONE) == 0); }

CUresult cuMemSetAccess(CUdeviceptr start, size_t bytes, const CUmemAccessDesc* /*access*/, size_t /*count*/) {
  if (mprotect(pointer(start), bytes, PROT_READ | PROT_WRITE) != 0) return cudaErrorInvalidValue;
  std::memset(pointer(start), -1, bytes);
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long /*flags*/) {
#define EMULATOR_CALL(call) {#call, reinterpret_cast<void*>(call)}
  static const std::map<std::string_view, void*> calls = {EMULATOR_CALL(cuDeviceGetAttribute),
                                                          EMULATOR_CALL(cuMemGetAllocationGranularity),
                                                          EMULATOR_CALL(cuMemAddressReserve),
                                                          EMULATOR_CALL(cuMemAddressFree),
                                                          EMULATOR_CALL(cuMemCreate),
                                                          EMULATOR_CALL(cuMemRelease),
                                                          EMULATOR_CALL(cuMemMap),
                                                          EMULATOR_CALL(cuMemUnmap),
                                                          EMULATOR_CALL(cuMemSetAccess),
                                                          EMULATOR_CALL(cuTensorMapEncodeTiled)};
#undef EMULATOR_CALL
  *function = calls.contains(name) ? calls.at(name) : nullptr;
  return cudaSuccess;
}

#include "treadle/backends/cuda/address_range.h"

#include "treadle/backends/cuda/driver.h"

namespace treadle::cuda {
namespace {

#define TREADLE_DRIVER_CALL(member, name) decltype(name)* member = find_in_driver<decltype(name)>(#name)
struct Driver {
  TREADLE_DRIVER_CALL(attribute, cuDeviceGetAttribute);
  TREADLE_DRIVER_CALL(granularity, cuMemGetAllocationGranularity);
  TREADLE_DRIVER_CALL(reserve, cuMemAddressReserve);
  TREADLE_DRIVER_CALL(unreserve, cuMemAddressFree);
  TREADLE_DRIVER_CALL(create, cuMemCreate);
  TREADLE_DRIVER_CALL(release, cuMemRelease);
  TREADLE_DRIVER_CALL(map, cuMemMap);
  TREADLE_DRIVER_CALL(unmap, cuMemUnmap);
  TREADLE_DRIVER_CALL(set_access, cuMemSetAccess);
};
#undef TREADLE_DRIVER_CALL

const Driver& driver() {
  static const Driver instance;
  return instance;
}

CUmemAllocationProp memory_on(int device) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

}  // namespace

size_t AddressRange::granularity(int device) {
  int supported = 0;
  check(driver().attribute(&supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device),
        "describe the device");
  if (supported == 0) return 0;
  size_t bytes = 0;
  const CUmemAllocationProp memory = memory_on(device);
  check(driver().granularity(&bytes, &memory, CU_MEM_ALLOC_GRANULARITY_MINIMUM), "describe the device");
  return bytes;
}

AddressRange::AddressRange(int device, size_t size) : device_(device), size_(size) {
  check(driver().reserve(reinterpret_cast<CUdeviceptr*>(&data_), size, 0, 0, 0), "reserve addresses for the cache");
}

AddressRange::~AddressRange() {
  if (mapped_ > 0) driver().unmap(reinterpret_cast<CUdeviceptr>(data_), mapped_);
  driver().unreserve(reinterpret_cast<CUdeviceptr>(data_), size_);
}

void AddressRange::extend(size_t bytes) {
  const CUmemAllocationProp memory = memory_on(device_);
  const auto end = reinterpret_cast<CUdeviceptr>(data_ + mapped_);
  CUmemGenericAllocationHandle piece = 0;
  check(driver().create(&piece, bytes, &memory, 0), "find memory for the cache");
  const CUresult mapping = driver().map(end, bytes, 0, piece, 0);
  check(driver().release(piece), "grow the cache");  // the mapping keeps it
  check(mapping, "grow the cache");
  const CUmemAccessDesc access = {.location = memory.location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const CUresult opening = driver().set_access(end, bytes, &access, 1);
  if (opening != CUDA_SUCCESS) driver().unmap(end, bytes);
  check(opening, "grow the cache");
  mapped_ += bytes;
}

}  // namespace treadle::cuda

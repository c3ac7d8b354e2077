#include "treadle/backends/webgpu/runtime/adapters.h"

#include <vulkan/vulkan_core.h>

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/shared_library.h"
#include "treadle/base/system.h"

namespace treadle::webgpu {
namespace {

std::vector<Adapter> enumerate() {
  WGPUInstanceExtras extras = {.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                               .backends = WGPUInstanceBackend_Vulkan,
                               .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor descriptor = {.nextInChain = &extras.chain};
  static WGPUInstance instance = api().CreateInstance(&descriptor);
  std::vector<WGPUAdapter> handles(api().InstanceEnumerateAdapters(instance, nullptr, nullptr));
  if (!handles.empty()) api().InstanceEnumerateAdapters(instance, nullptr, handles.data());
  std::vector<Adapter> found;
  for (const WGPUAdapterType type :
       {WGPUAdapterType_DiscreteGPU, WGPUAdapterType_IntegratedGPU, WGPUAdapterType_Unknown, WGPUAdapterType_CPU}) {
    for (WGPUAdapter handle : handles) {
      WGPUAdapterInfo info = {};
      api().AdapterGetInfo(handle, &info);
      if (info.adapterType == type) found.push_back({handle, text_of(info.device), type, info.vendorID, info.deviceID});
      api().AdapterInfoFreeMembers(info);
    }
  }
  return found;
}

template <class Function>
Function vulkan(const char* name) {
  return reinterpret_cast<Function>(load_symbol("libvulkan.so.1", name));
}

std::vector<VkPhysicalDevice> physical_devices() {
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo wish = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  static VkInstance instance = nullptr;
  if (vulkan<PFN_vkCreateInstance>("vkCreateInstance")(&wish, nullptr, &instance) != VK_SUCCESS) return {};
  const auto list = vulkan<PFN_vkEnumeratePhysicalDevices>("vkEnumeratePhysicalDevices");
  uint32_t count = 0;
  list(instance, &count, nullptr);
  std::vector<VkPhysicalDevice> devices(count);
  list(instance, &count, devices.data());
  return devices;
}

/// Of the largest heap on the device. A driver that keeps no budget leaves it at 0, and then the heap's size counts.
uint64_t free_bytes_of(VkPhysicalDevice device) {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
  vulkan<PFN_vkGetPhysicalDeviceMemoryProperties2>("vkGetPhysicalDeviceMemoryProperties2")(device, &memory);
  uint64_t most = 0;
  for (uint32_t i = 0; i < memory.memoryProperties.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = memory.memoryProperties.memoryHeaps[i];
    const uint64_t allowed = budget.heapBudget[i] > 0 ? budget.heapBudget[i] : heap.size;
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0) continue;
    most = std::max(most, allowed - std::min<uint64_t>(allowed, budget.heapUsage[i]));
  }
  return most;
}

}  // namespace

const std::vector<Adapter>& adapters() {
  static const std::vector<Adapter> all = enumerate();
  return all;
}

AdapterFacts facts_of(const Adapter& adapter) {
  static const std::vector<VkPhysicalDevice> devices = physical_devices();
  const auto is_alike = [&](const Adapter& other) {
    return other.vendor == adapter.vendor && other.model == adapter.model;
  };
  auto earlier_twins = std::count_if(adapters().data(), &adapter, is_alike);
  for (VkPhysicalDevice device : devices) {
    VkPhysicalDeviceSubgroupProperties subgroups = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups};
    vulkan<PFN_vkGetPhysicalDeviceProperties2>("vkGetPhysicalDeviceProperties2")(device, &all);
    if (!is_alike({.vendor = all.properties.vendorID, .model = all.properties.deviceID})) continue;
    if (earlier_twins-- > 0) continue;
    const uint64_t free = free_bytes_of(device);
    return {.free_bytes = adapter.type == WGPUAdapterType_DiscreteGPU ? free : std::min(free, available_memory()),
            .subgroup_size = subgroups.subgroupSize};
  }
  fail(ErrorKind::unsupported, "webgpu: Vulkan 1.1 does not list the {}. Update its driver.", adapter.name);
}

}  // namespace treadle::webgpu

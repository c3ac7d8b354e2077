#include "treadle/backends/webgpu/runtime/pipelines.h"

#include <algorithm>
#include <cmath>

#include "treadle/backends/webgpu/runtime/shader_source.h"
#include "treadle/base/format.h"

namespace treadle::webgpu {

std::vector<uint32_t> Pipelines::numbers_of(const Dispatch& dispatch, Context& context) {
  const int64_t down = divide_up(dispatch.groups_, context.limits().maxComputeWorkgroupsPerDimension);
  std::vector<uint32_t> words = dispatch.words_;
  words[0] = static_cast<uint32_t>(dispatch.groups_);
  words[1] = static_cast<uint32_t>(divide_up(dispatch.groups_, down));
  for (const auto& [word, pattern] : dispatch.faults_) words[word] = context.fault_code(pattern);
  return words;
}

std::string Pipelines::declarations_of(const Dispatch& dispatch) const {
  std::string text = formatted("// {}\nstruct Parameters {{ {}{} }}\n", dispatch.shader_,
                               dispatch.walk_.empty() ? "" : "walk: array<vec4u, 8>, ", dispatch.members_);
  for (const auto& [name, value] : dispatch.constants_) text += formatted("const {} = {}u;\n", name, value);
  int index = 0;
  const auto declare = [&](std::string_view space, std::string_view name, std::string_view type) {
    text += formatted("@group(0) @binding({}) var<{}> {}: {};\n", index++, space, name, type);
  };
  for (const Dispatch::Binding& binding : dispatch.bindings_) {
    declare(binding.read_only ? "storage" : "storage, read_write", binding.name, formatted("array<{}>", binding.type));
  }
  if (!dispatch.faults_.empty()) declare("storage, read_write", "faults", "array<atomic<u32>>");
  const std::vector<uint32_t> words = numbers_of(dispatch, context_);
  bool fixes = dispatch.fixes_numbers_;
  // WGSL has no way to write an infinity.
  for (size_t i = 0; i < words.size(); ++i)
    fixes &= !dispatch.are_real_[i] || std::isfinite(std::bit_cast<float>(words[i]));
  if (!fixes) {
    declare("uniform", "p", "Parameters");
    return text;
  }
  // Not a constant, for which WGSL would refuse an overflow in a branch that is never taken.
  text += "var<private> p = Parameters(";
  for (size_t i = 0; i < words.size(); ++i) {
    text += dispatch.are_real_[i] ? formatted("{:a}f, ", std::bit_cast<float>(words[i])) : formatted("{}u, ", words[i]);
  }
  return text + ");\n";
}

Pipeline Pipelines::compile(const Dispatch& dispatch, const std::string& declarations) const {
  std::vector<WGPUBindGroupLayoutEntry> entries;
  const auto add = [&](WGPUBufferBindingType type) {
    const auto index = static_cast<uint32_t>(entries.size());
    entries.push_back({.binding = index, .visibility = WGPUShaderStage_Compute, .buffer = {.type = type}});
  };
  for (const Dispatch::Binding& binding : dispatch.bindings_) {
    add(binding.read_only ? WGPUBufferBindingType_ReadOnlyStorage : WGPUBufferBindingType_Storage);
  }
  if (!dispatch.faults_.empty()) add(WGPUBufferBindingType_Storage);
  add(WGPUBufferBindingType_Uniform);

  const Properties& properties = context_.properties();
  Constants constants = dispatch.constants_;
  constants.insert(constants.end(), {{"F16", properties.f16}, {"SUBGROUPS", properties.subgroups}});
  const std::string text =
      (properties.f16 ? "enable f16;\n" : "") + declarations + shader_source(dispatch.shader_, constants);
  const WGPUShaderSourceWGSL source = {.chain = {.sType = WGPUSType_ShaderSourceWGSL}, .code = view_of(text)};
  const WGPUShaderModuleDescriptor module_wish = {.nextInChain = &source.chain, .label = view_of(dispatch.shader_)};
  WGPUDevice device = context_.device();
  const Owned<WGPUShaderModule> module(api().DeviceCreateShaderModule(device, &module_wish), api().ShaderModuleRelease);

  const WGPUBindGroupLayoutDescriptor group_wish = {.entryCount = entries.size(), .entries = entries.data()};
  WGPUBindGroupLayout group = api().DeviceCreateBindGroupLayout(device, &group_wish);
  Pipeline pipeline = {.layout = {group, api().BindGroupLayoutRelease}};
  const WGPUPipelineLayoutDescriptor layout_wish = {.bindGroupLayoutCount = 1, .bindGroupLayouts = &group};
  const Owned<WGPUPipelineLayout> layout(api().DeviceCreatePipelineLayout(device, &layout_wish),
                                         api().PipelineLayoutRelease);
  context_.check();
  const WGPUComputePipelineDescriptor wish = {.label = view_of(dispatch.shader_),
                                              .layout = layout.get(),
                                              .compute = {.module = module.get(), .entryPoint = view_of("main")}};
  pipeline.handle = {api().DeviceCreateComputePipeline(device, &wish), api().ComputePipelineRelease};
  context_.check();
  return pipeline;
}

std::vector<const Pipeline*> Pipelines::find(const std::vector<const Dispatch*>& dispatches) {
  struct Missing {
    const Dispatch* dispatch;
    const std::string* declarations;
    Entry* entry;
  };
  std::vector<const Pipeline*> found;
  std::vector<Missing> missing;
  for (const Dispatch* dispatch : dispatches) {
    const std::scoped_lock lock(mutex_);
    auto& [declarations, entry] = *entries_.try_emplace(declarations_of(*dispatch)).first;
    found.push_back(&entry.pipeline);
    if (entry.is_ready || std::ranges::count(missing, &entry, &Missing::entry) > 0) continue;
    missing.push_back({dispatch, &declarations, &entry});
  }
  const auto complete = [&](int64_t index) {
    const auto [dispatch, declarations, entry] = missing[index];
    const std::scoped_lock lock(entry->mutex);
    if (!entry->is_ready) entry->pipeline = compile(*dispatch, *declarations);
    entry->is_ready = true;
  };
  if (missing.size() == 1) complete(0);
  if (missing.size() > 1) threads_.for_each(std::ssize(missing), complete);
  return found;
}

}  // namespace treadle::webgpu

#include "treadle/backends/webgpu/runtime/pipelines.h"

#include "treadle/backends/webgpu/runtime/shader_source.h"
#include "treadle/base/format.h"

namespace treadle::webgpu {

std::string Pipelines::declarations_of(const Dispatch& dispatch) {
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
  declare("uniform", "p", "Parameters");
  return text;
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

const Pipeline& Pipelines::find(const Dispatch& dispatch) {
  const std::string declarations = declarations_of(dispatch);
  const std::scoped_lock lock(mutex_);
  const auto found = compiled_.find(declarations);
  if (found != compiled_.end()) return found->second;
  return compiled_.emplace(declarations, compile(dispatch, declarations)).first->second;
}

}  // namespace treadle::webgpu

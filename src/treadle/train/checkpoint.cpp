#include "treadle/train/checkpoint.h"

#include "treadle/base/format.h"
#include "treadle/io/safetensors.h"
#include "treadle/io/safetensors_writer.h"
#include "treadle/train/digest.h"

namespace treadle::train {
namespace {

constexpr int64_t checkpoint_version = 1;

std::span<std::byte> bytes_of(const Tensor& host) { return {host.host_data(), static_cast<size_t>(host.bytes())}; }

const Tensor& stored(const TensorFile& file, const std::string& name) {
  const TensorEntry* entry = file.find(name);
  if (entry == nullptr) {
    fail(ErrorKind::invalid_data, "{} has no tensor {}, so it is no checkpoint of this run.", file.path().string(),
         name);
  }
  return entry->tensor();
}

void require_same(const Json& saved, const Json& settings, const std::filesystem::path& path) {
  std::string changes;
  for (const auto& [name, value] : settings.object()) {
    // As text, since JSON may read the double 0 back as an integer.
    const std::string before = saved.at(name).dump();
    if (before != value.dump()) changes += formatted("\n  {} was {}, and is now {}", name, before, value.dump());
  }
  if (changes.empty()) return;
  fail(ErrorKind::invalid_argument,
       "{} is from a run with other settings:{}\nRepeat that run's command with --resume, or name another --output.",
       path.string(), changes);
}

}  // namespace

std::vector<optim::NamedTensor> checkpoint_tensors(const optim::Optimizer& optimizer) {
  std::vector<optim::NamedTensor> tensors;
  for (const optim::Parameter& each : optimizer.parameters())
    tensors.push_back({"model." + each.name, each.value.detach()});
  for (const optim::NamedTensor& each : optimizer.state()) tensors.push_back({"optimizer." + each.name, each.tensor});
  return tensors;
}

void save_checkpoint(const std::filesystem::path& path, const RunState& state, const optim::Optimizer& optimizer) {
  std::vector<OutgoingTensor> tensors;
  Digest digest;
  for (std::vector<std::byte> bytes; const auto& [name, tensor] : checkpoint_tensors(optimizer)) {
    tensors.push_back(OutgoingTensor::of(name, tensor));
    bytes.resize(tensor.bytes());
    tensor.read_bytes(bytes);
    digest.add(bytes);
  }
  const std::string text = Json(Json::Object{{"version", checkpoint_version},
                                             {"digest", formatted("{:016x}", digest.value())},
                                             {"settings", state.settings},
                                             {"arithmetic", state.arithmetic},
                                             {"history", state.history.lines()}})
                               .dump();
  const Tensor run = Tensor::on_host({{std::ssize(text)}, DType::u8});
  std::memcpy(run.host_data(), text.data(), text.size());
  tensors.push_back(OutgoingTensor::of("run", run));
  write_safetensors(path, tensors);
}

RunState load_checkpoint(const std::filesystem::path& path, const Json& settings, const optim::Optimizer& optimizer) {
  const SafetensorsFile file(path);
  const std::span<const std::byte> text = bytes_of(stored(file, "run"));
  const Json run = Json::parse({reinterpret_cast<const char*>(text.data()), text.size()}, path.string());
  if (const int64_t version = run.at("version").integer(); version != checkpoint_version) {
    fail(ErrorKind::unsupported, "{} is a checkpoint of version {}, but this Treadle reads version {}.", path.string(),
         version, checkpoint_version);
  }
  require_same(run.at("settings"), settings, path);

  Digest digest;
  for (const auto& [name, tensor] : checkpoint_tensors(optimizer)) {
    const Tensor& saved = stored(file, name);
    if (saved.shape() != tensor.shape() || saved.dtype() != tensor.dtype()) {
      fail(ErrorKind::invalid_data, "{}: tensor {} is {}, but this run has {}.", path.string(), name, to_string(saved),
           to_string(tensor));
    }
    digest.add(bytes_of(saved));
    tensor.write_bytes(bytes_of(saved));
  }
  if (run.at("digest") != formatted("{:016x}", digest.value())) {
    fail(ErrorKind::invalid_data, "{} is damaged: its values are not those that were saved.", path.string());
  }
  return {.settings = settings,
          .arithmetic = run.at("arithmetic"),
          .history = History::from_lines(run.at("history").array())};
}

}  // namespace treadle::train

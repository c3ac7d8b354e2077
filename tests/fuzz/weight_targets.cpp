// Containers of tensors, and the models in them.
#include <cstring>

#include "fuzz/targets.h"
#include "support/files.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/io/apr.h"
#include "treadle/io/apr_layout.h"
#include "treadle/io/gguf.h"
#include "treadle/io/npy.h"
#include "treadle/io/safetensors.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/table/fit.h"

namespace treadle::fuzz {
namespace {

void touch_ends(const TensorFile& file, std::string_view input) {
  for (const TensorEntry& entry : file.tensors()) {
    if (entry.bytes < 0 || entry.bytes > std::ssize(input)) throw std::logic_error("a tensor is larger than its file");
    if (!entry.data.defined() || entry.data.bytes() == 0) continue;
    const volatile std::byte* bytes = entry.data.host_data();
    [[maybe_unused]] const std::byte ends[] = {bytes[0], bytes[entry.data.bytes() - 1]};
  }
}

std::string safetensors_header(const std::string& file) {
  uint64_t size = 0;
  std::memcpy(&size, file.data(), 8);
  return file.substr(8, size);
}

void read_gguf(std::string_view input) {
  const auto path = scratch_file("model.gguf", input);
  const GgufFile file(path);
  touch_ends(file, input);
  if (file.metadata().find("general.architecture") != nullptr) use_model(path);
}

/// An input that is JSON stands for the header of whole.safetensors.
void read_safetensors(std::string_view input) {
  static const std::string whole = read_file(testing::fixture("io/whole.safetensors"));
  std::string bytes(input);
  if (input.starts_with("{\"")) {
    bytes = little_endian(input.size(), 8) + bytes + whole.substr(8 + safetensors_header(whole).size());
  }
  touch_ends(SafetensorsFile(scratch_file("one.safetensors", bytes)), bytes);
}

Inputs safetensors_seeds() {
  Inputs seeds = fixture_files("io", ".safetensors");
  seeds.push_back(safetensors_header(read_file(testing::fixture("io/whole.safetensors"))));
  return seeds;
}

/// Most changes would get no further than a checksum.
std::string with_apr_checksums(std::string file) {
  if (file.size() < io::apr::header_bytes + 4) return file;
  file.replace(io::apr::header_checksum_at, 4, little_endian(io::apr::header_checksum(file), 4));
  file.resize(file.size() - 4);
  return file + little_endian(io::apr::checksum(file), 4);
}

/// A language model, and a small model of each estimator.
const std::vector<std::filesystem::path>& apr_models() {
  static const auto paths = [] {
    std::vector<std::filesystem::path> all = {testing::fixture("stored/chat_v1.apr")};
    std::string rows = "size,colour,day,label,amount\n";
    for (int i = 0; i < 30; ++i) {
      rows += formatted("{},{},2024-01-{},{},{}.5\n", i * i % 17, "rgb"[i % 3], 10 + i % 7, "ab"[i % 2], i % 11);
    }
    for (const ml::Traits& traits : ml::registered_estimators()) {
      if (traits.task == ml::Task::transform && traits.name != "pca") continue;  // the others are steps of these
      ml::FitOptions options = {.algorithm = traits.name, .threads = 1};
      if (is_supervised(traits.task)) options.columns.target = traits.task == ml::Task::classify ? "label" : "amount";
      if (traits.name == "forest") options.settings = {{"n_estimators", "3"}};
      if (traits.name == "boosting") options.settings = {{"max_iter", "3"}, {"min_samples_leaf", "3"}};
      Table table = read_table(scratch_file("rows.csv", rows), {.threads = 1});
      all.push_back(scratch_file(formatted("{}.apr", all.size()), ""));
      ml::fit_table(table, options).model.save(all.back());
    }
    return all;
  }();
  return paths;
}

/// An input that is JSON is the metadata for the tensors of the model that its member "fixture" counts.
std::filesystem::path apr_file_of(std::string_view input) {
  if (!input.starts_with("{\"")) return scratch_file("model.apr", with_apr_checksums(std::string(input)));
  const Json metadata = Json::parse(input, "metadata");
  const AprFile source(pick(apr_models(), metadata.at("fixture")));
  std::map<std::string, Tensor> tensors;
  for (const TensorEntry& entry : source.tensors()) tensors[entry.name] = source.values(entry);
  auto path = scratch_file("model.apr", "");
  write_apr(path, metadata, tensors);
  return path;
}

void read_apr(std::string_view input) {
  const auto path = apr_file_of(input);
  const AprFile file(path);
  for (const TensorEntry& entry : file.tensors()) file.values(entry);
  if (!ml::is_table_model(path)) return use_model(path);
  const auto model = ml::TableModel::load(path, 1);
  std::vector<std::string> names;
  std::vector<std::string> cells;
  for (const ml::Column& column : model.inputs()) {
    names.push_back(column.name);
    cells.emplace_back(column.kind == ml::ColumnKind::date ? "2024-01-12" : "1");
  }
  const std::string rows = csv_line(names) + csv_line(cells) + csv_line(std::vector<std::string>(names.size(), "NA"));
  Table table = read_table(scratch_file("rows.csv", rows), {.header_line = 1, .threads = 1});
  model.predict(table, {.probabilities = model.estimator().traits().has_probabilities}).to_json({});
}

Inputs apr_seeds() {
  Inputs seeds = fixture_files("io", ".apr");
  for (size_t place = 0; place < apr_models().size(); ++place) {
    Json metadata = AprFile(apr_models()[place]).metadata();
    metadata.set("fixture", place);
    seeds.insert(seeds.end(), {read_file(apr_models()[place]), metadata.dump()});
  }
  return seeds;
}

}  // namespace

std::vector<Target> weight_targets() {
  return {
      {"gguf", read_gguf, [] { return fixture_files("", ".gguf"); }, {"io/gguf", "models/gguf", "models/families"}},
      {"safetensors", read_safetensors, safetensors_seeds, {"io/safetensors"}},
      {"apr", read_apr, apr_seeds, {"io/apr", "models/apr", "ml"}},
      {"npy",
       [](std::string_view input) { read_npy(scratch_file("array.npy", input)); },
       [] { return fixture_files("numerics", ".npy"); },
       {"io/npy"}},
  };
}

}  // namespace treadle::fuzz

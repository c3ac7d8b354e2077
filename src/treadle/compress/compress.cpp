#include "treadle/compress/compress.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/compress/calibrator.h"
#include "treadle/compress/scratch_path.h"
#include "treadle/compress/sensitivity.h"
#include "treadle/devices/devices.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/architecture.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/apr_plan.h"
#include "treadle/models/saving/gguf_encoding.h"
#include "treadle/models/saving/head_importance.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace compress {
namespace {

namespace fs = std::filesystem;

/// The backward pass costs three forward ones, and a tensor's total needs fewer tokens than its Hessian does.
constexpr int64_t sensitivity_tokens = 4096;

void check_request(const fs::path& output, const CompressOptions& options) {
  const std::optional<quant::Mix>& format = options.convert.format;
  if (is_apr(output) && options.target_size > 0) {
    fail(ErrorKind::unsupported,
         "--target-size chooses among GGUF's block formats, most of which .apr lacks. Name a .gguf file in place of "
         "{}, or use --quantize.",
         output.string());
  }
  if (output.extension() != ".gguf" && !is_apr(output)) {
    fail(ErrorKind::unsupported,
         "Calibration is for a .gguf or .apr file, and a target size for a .gguf file, but the output is {}.",
         output.string());
  }
  if (format && options.target_size > 0) {
    fail(ErrorKind::invalid_argument, "--target-size chooses the formats itself. Leave out either it or --quantize.");
  }
  if (options.target_size == 0 && !(format && is_quantized(format->usual))) {
    fail(ErrorKind::invalid_argument, "--calibration needs --target-size, or --quantize with a format such as q4_k_m.");
  }
  if (options.calibration_tokens < 1) fail(ErrorKind::invalid_argument, "--calibration-tokens must be at least 1.");
  if (std::error_code absent; fs::equivalent(options.calibration, output, absent)) {
    fail(ErrorKind::invalid_argument, "{} is the calibration file. Name another output.", output.string());
  }
}

void require_finite_weights(const GgufFile& file, ThreadPool& pool) {
  for (const TensorEntry& entry : file.tensors()) {
    const Tensor& data = entry.tensor();
    if (!is_float(data.dtype()) && !is_quantized(data.dtype())) continue;
    const int64_t width = data.rank() == 0 ? 1 : std::max<int64_t>(data.size(-1), 1);
    pool.for_each(data.count() / width, [&](int64_t row) {
      std::vector<float> values(width);
      quant::decode(data.dtype(), data.host_data() + byte_size(data.dtype(), row * width), values);
      require_finite(entry.name, values, row * width);
    });
    release_pages(data);
  }
}

/// Lives as long as the plan that it revised is being written.
class Compression {
 public:
  Compression(const fs::path& output, const CompressOptions& options)
      : folder_(folder_of(output)), is_apr_(is_apr(output)), options_(options) {}

  /// Passes progress on, and remembers it for `keep_alive`.
  Reporter reporter() {
    return {.on_note = options_.convert.reporter.on_note, .on_progress = [this](const Progress& progress) {
              progress_ = progress;
              keep_alive();
            }};
  }

  void revise(GgufPlan& plan, const OpenedModel& source, ThreadPool& pool) {
    if (find_architecture(source.checkpoint.config).encoder) {
      fail(ErrorKind::unsupported, "{} is an encoder, which takes --quantize but no --calibration or --target-size.",
           source.name);
    }
    Choices choices = list_choices(plan.tensors);
    const int64_t room = options_.target_size > 0 ? room_for(plan, choices) : 0;
    if (!options_.calibration.empty()) open(plan, source, pool);
    if (const std::optional<quant::Mix>& format = options_.convert.format) {
      choose_formats(plan.tensors, source.checkpoint, *format, reporter(), is_apr_ ? apr_format_for : nullptr);
    } else {
      weigh(plan, choices, pool);
      const Formats formats = allocate(choices, room);
      for (SourceTensor& tensor : plan.tensors) {
        if (formats.contains(tensor.name)) tensor.dtype = formats.at(tensor.name);
      }
      weigh_head(plan.tensors);
    }
    if (model_) calibrate(plan, pool);
    if (is_apr_) finish_first(plan, pool);
  }

  void report() const {
    if (calibrator_) calibrator_->report(options_.convert.reporter);
  }

 private:
  /// A layer can take minutes, and the caller may be waiting to end the work from its callback.
  void keep_alive() const { options_.convert.reporter.progress(progress_); }

  /// The bytes that the target leaves for the matrices.
  int64_t room_for(GgufPlan& plan, const Choices& choices) const {
    state_format(plan.metadata, DType::f16);  // the keys take the same room for any format
    const int64_t fixed = fixed_bytes(plan, choices);
    const int64_t least = fixed + least_bytes(choices);
    if (std::cmp_less(options_.target_size, least)) {
      fail(
          ErrorKind::limit,
          "A size of {} bytes cannot be met: with each matrix in the smallest format that its rows allow, the file has "
          "{} bytes ({}). Raise --target-size.",
          with_commas(static_cast<int64_t>(options_.target_size)), with_commas(least), readable_bytes(least));
    }
    return static_cast<int64_t>(std::min<uint64_t>(options_.target_size, std::numeric_limits<int64_t>::max())) - fixed;
  }

  /// Writes the plan beside the output, and opens that file, which has no name from then on.
  void write_copy(const GgufPlan& plan, ThreadPool& pool, const char* label, std::optional<GgufFile>& opened) {
    const ScratchPath scratch(folder_);
    AtomicFile copy(scratch.path());
    progress_.label = label;
    write_encoded(copy, plan, pool, {.on_progress = [this, label](const Progress& progress) {
                    reporter().progress({label, progress.done, progress.total});
                  }});
    copy.commit();
    opened.emplace(scratch.path());
  }

  /// The calibrator gives each tensor once, layer by layer. An .apr file takes them by name, and a tied head twice.
  void finish_first(GgufPlan& plan, ThreadPool& pool) {
    write_copy(plan, pool, "Calibrating", finished_);
    for (SourceTensor& tensor : plan.tensors) {
      tensor.read = [values = finished_->find(tensor.name)->tensor()] { return values; };
    }
  }

  /// Statistics must be in the order of the file's own columns, so the model that runs is read from a GGUF file: the
  /// source, or else a copy of it with any adapter merged.
  void open(GgufPlan& plan, const OpenedModel& source, ThreadPool& pool) {
    backend_ = open_device({.device = "cpu", .threads = pool.workers()}).backend;
    WeightSurvey survey(source.checkpoint, *backend_, std::nullopt);
    const std::unique_ptr<Model> outline = build_model(source.checkpoint.config, survey);
    packs_ = read_samples(options_, source, outline->trained_length(), folder_, pool.workers());
    if (fs::path(source.checkpoint.source).extension() == ".gguf" && options_.convert.adapter.empty()) {
      require_finite_weights(file_.emplace(source.checkpoint.source), pool);
    } else {
      write_copy(plan, pool, "Reading", file_);
    }
    checkpoint_ = gguf_checkpoint(*file_);
    model_.emplace(*file_, *checkpoint_, *backend_);
  }

  void weigh(const GgufPlan& plan, Choices& choices, ThreadPool& pool) {
    if (!model_) {
      reporter().note(
          "Without --calibration, the formats follow the weights' own errors. With it, the model is closer.");
      return guess_sensitivity(plan.tensors, choices, pool, reporter());
    }
    measure_sensitivity(*model_, some_of(packs_, sensitivity_tokens), choices, pool, reporter());
    // What could not be measured takes no risk.
    for (auto& [name, options] : choices) {
      if (options[0].loss > 0) continue;
      for (Option& option : options) {
        const bool is_safe = option.is_exact || 8 * block_bytes(option.dtype) > 6 * block_values(option.dtype);
        option.loss = is_safe ? 0 : std::numeric_limits<float>::max() / static_cast<double>(option.bytes);
      }
    }
  }

  void calibrate(GgufPlan& plan, ThreadPool& pool) {
    progress_ = {.label = "Writing"};
    Formats formats;
    for (SourceTensor& tensor : plan.tensors) {
      formats[tensor.name] = tensor.dtype;
      progress_.total += byte_size(tensor.dtype, element_count(tensor.shape));
    }
    Calibrator& calibrator = calibrator_.emplace(*model_, packs_, std::move(formats), pool, [this] { keep_alive(); });
    for (SourceTensor& tensor : plan.tensors) {
      tensor.read = [&calibrator, name = tensor.name] { return calibrator.take(name); };
    }
    std::ranges::sort(plan.tensors, {}, [](const SourceTensor& tensor) {
      const int layer = layer_of(tensor.name);
      return std::tuple(layer == no_layer, layer, tensor.name);
    });
  }

  fs::path folder_;
  bool is_apr_;
  const CompressOptions& options_;
  Progress progress_;
  std::shared_ptr<Backend> backend_;
  Packs packs_;
  std::optional<GgufFile> file_;
  std::optional<GgufFile> finished_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<LazyModel> model_;
  std::optional<Calibrator> calibrator_;
};

}  // namespace
}  // namespace compress

ConvertResult compress_model(const std::string& name, const std::filesystem::path& output,
                             const CompressOptions& options) {
  if (options.calibration.empty() && options.target_size == 0) return convert_model(name, output, options.convert);
  compress::check_request(output, options);
  compress::Compression compression(output, options);
  ConvertOptions convert = options.convert;
  convert.reporter = compression.reporter();
  convert.revise = std::bind_front(&compress::Compression::revise, &compression);
  ConvertResult result = convert_model(name, output, convert);
  compression.report();
  return result;
}

}  // namespace treadle

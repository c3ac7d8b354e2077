#include "treadle/io/npy_header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "treadle/base/format.h"

namespace treadle {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t most_dimensions = 32;
constexpr size_t most_header_bytes = 1 << 16;

struct Code {
  DType dtype;
  std::string_view text;
};

// NumPy has no bf16. The ml_dtypes package saves it as two raw bytes.
constexpr auto codes = std::to_array<Code>({{DType::f64, "f8"},
                                            {DType::f32, "f4"},
                                            {DType::f16, "f2"},
                                            {DType::bf16, "V2"},
                                            {DType::i64, "i8"},
                                            {DType::i32, "i4"},
                                            {DType::i16, "i2"},
                                            {DType::i8, "i1"},
                                            {DType::u8, "u1"},
                                            {DType::boolean, "b1"},
                                            {DType::c64, "c8"},
                                            {DType::c128, "c16"}});

class Parser {
 public:
  Parser(std::string_view text, std::string_view source) : rest_(text), size_(text.size()), source_(source) {}

  NpyHeader parse() {
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    read_list("}", [&] {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) refuse("descr, fortran_order and shape, once each");
      expect(":");
      if (key == "descr") read_dtype();
      if (key == "fortran_order") read_order();
      if (key == "shape") read_shape();
    });
    if (!missing.empty()) refuse(missing[0]);
    accept("");
    if (!rest_.empty()) refuse("its end");
    return header_;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorKind::invalid_data, "{}: the NumPy header is damaged: at its byte {}, {} should come.", source_,
         size_ - rest_.size(), expected);
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(formatted("\"{}\"", token));
  }

  template <class Read>
  void read_list(std::string_view end, const Read& read_item) {
    while (!accept(end)) {
      read_item();
      if (!accept(",")) return expect(end);
    }
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    const bool printable = std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
    if (quote == '\0' || text.size() == rest_.size() || text.size() > 32 || !printable) refuse("a name in quotes");
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  void read_dtype() {
    const std::string_view whole = accept("[") ? "records" : quoted();
    const std::string_view text = whole.substr(whole.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto code = std::ranges::find(codes, text, &Code::text);
    if (code == codes.end()) {
      fail(ErrorKind::unsupported,
           "{}: its dtype is {}, which tensors lack. Save it as int64 or float64, with `astype`.", source_, whole);
    }
    header_.spec.dtype = code->dtype;
    header_.big_endian = whole.starts_with('>');
  }

  void read_order() {
    header_.fortran_order = accept("True");
    if (!header_.fortran_order && !accept("False")) refuse("True or False");
  }

  void read_shape() {
    expect("(");
    read_list(")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) refuse("a size");
      if (header_.spec.shape.size() == most_dimensions) {
        fail(ErrorKind::limit, "{}: it has more than {} dimensions.", source_, most_dimensions);
      }
      header_.spec.shape.push_back(size);
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // from Python 2
    });
  }

  std::string_view rest_;
  size_t size_;
  std::string_view source_;
  NpyHeader header_;
};

void require_values(const TensorSpec& spec, size_t bytes, std::string_view source) {
  size_t needed = 0;
  try {
    needed = byte_size(spec.dtype, element_count(spec.shape));
  } catch (const Error& error) {
    fail(ErrorKind::limit, "{}: {}", source, error.what());
  }
  if (needed == bytes) return;
  fail(ErrorKind::invalid_data, "{}: {} {} takes {} bytes, but {} follow the header. {}", source, name(spec.dtype),
       to_string(spec.shape), with_commas(static_cast<int64_t>(needed)), with_commas(static_cast<int64_t>(bytes)),
       bytes < needed ? "The file looks cut short." : "A file may hold only one array.");
}

}  // namespace

NpyHeader parse_npy_header(std::string_view file, std::string_view source) {
  if (file.starts_with("PK")) {
    fail(ErrorKind::unsupported, "{}: it is a zip archive, such as .npz. Unpack its .npy files.", source);
  }
  if (!file.starts_with(magic) || file.size() < 12)
    fail(ErrorKind::invalid_data, "{}: it is not a NumPy file.", source);
  const auto byte = [&](size_t at) { return size_t{static_cast<unsigned char>(file[at])}; };
  if (byte(6) < 1 || byte(6) > 3 || byte(7) != 0) {
    fail(ErrorKind::unsupported, "{}: its NumPy format is {}.{}, but must be 1.0, 2.0 or 3.0.", source, byte(6),
         byte(7));
  }
  const size_t start = byte(6) == 1 ? 10 : 12;
  size_t length = 0;
  for (size_t at = start - 1; at >= 8; --at) length = length << 8 | byte(at);
  if (length > most_header_bytes) {
    fail(ErrorKind::limit, "{}: its header claims {} bytes, but may have {}.", source, length, most_header_bytes);
  }
  if (length > file.size() - start) fail(ErrorKind::invalid_data, "{}: it is cut short within its header.", source);
  NpyHeader header = Parser(file.substr(start, length), source).parse();
  header.size = start + length;
  require_values(header.spec, file.size() - header.size, source);
  return header;
}

std::string format_npy_header(const TensorSpec& spec, std::string_view source) {
  if (spec.shape.size() > most_dimensions) {
    fail(ErrorKind::limit, "{}: a NumPy array has at most {} dimensions.", source, most_dimensions);
  }
  const auto code = std::ranges::find(codes, spec.dtype, &Code::dtype);
  if (code == codes.end())
    fail(ErrorKind::unsupported, "{}: NumPy has no {}. Cast it to f32.", source, name(spec.dtype));
  const std::string list = to_string(spec.shape);
  const std::string sizes = list.substr(1, list.size() - 2) + (spec.shape.size() == 1 ? "," : "");
  std::string header = formatted("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 block_bytes(spec.dtype) == 1 ? '|' : '<', code->text, sizes);
  constexpr size_t prefix_bytes = 10;
  header.append(63 - (prefix_bytes + header.size()) % 64, ' ').push_back('\n');
  return std::string(magic) +
         std::string{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)} + header;
}

}  // namespace treadle

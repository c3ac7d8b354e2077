#include "treadle/io/table/workbook.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/io/table/sheet.h"
#include "treadle/io/table/zip.h"

namespace treadle::io {
namespace {

constexpr size_t most_sheets = 4096;

/// One XML member of the archive. Its root is null for an empty name.
class Part {
 public:
  Part(const ZipArchive& archive, const std::string& name, const std::string& source)
      : text_(archive.read(name).value_or("")) {
    if (name.empty()) return;
    if (text_.empty()) fail(ErrorKind::invalid_data, "{} is damaged: it lacks {}.", source, printable(name));
    const auto result =
        document_.load_buffer_inplace(text_.data(), text_.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
    if (!result) fail(ErrorKind::invalid_data, "{} is damaged: {}: {}.", source, printable(name), result.description());
  }

  pugi::xml_node root() const { return document_.document_element(); }

 private:
  std::string text_;
  pugi::xml_document document_;
};

/// The links from one member to others.
class Links {
 public:
  Links(const ZipArchive& archive, const std::filesystem::path& from, const std::string& source)
      : folder_(from.parent_path()),
        part_(archive, (folder_ / "_rels" / (from.filename().string() + ".rels")).string(), source) {}

  /// The member behind the first link whose `key` ends in `ending`, or "".
  std::string find(std::string_view key, std::string_view ending, bool whole = false) const {
    for (const pugi::xml_node link : children(part_.root(), "Relationship")) {
      const std::string_view value = attribute(link, key);
      if (whole ? value != ending : !value.ends_with(ending)) continue;
      return (folder_ / attribute(link, "Target")).lexically_normal().relative_path().string();
    }
    return "";
  }

 private:
  std::filesystem::path folder_;
  Part part_;
};

struct Sheet {
  std::string name;
  std::string member;
  bool hidden = false;
};

std::string names_of(const std::vector<Sheet>& sheets) {
  std::vector<std::string> names;
  for (const Sheet& sheet : sheets) names.push_back(formatted("\"{}\"", printable(sheet.name)));
  return printable_list(names);
}

const Sheet& named_sheet(const std::vector<Sheet>& sheets, const std::string& name, const std::string& source) {
  for (const Sheet& sheet : sheets) {
    if (lower_case(sheet.name) == lower_case(name)) return sheet;
  }
  for (size_t i = 0; i < sheets.size(); ++i) {
    if (std::to_string(i + 1) == name) return sheets[i];
  }
  fail(ErrorKind::not_found, "{} has no sheet \"{}\". It has {}.", source, printable(name), names_of(sheets));
}

/// Whether one of its first rows names all of these columns.
bool has_columns(const Grid& grid, const std::vector<std::string>& wanted) {
  for (size_t row = 0; row < std::min<size_t>(grid.rows.size(), 50); ++row) {
    std::vector<std::string> names;
    for (uint32_t field = 0; field < grid.rows[row].count; ++field) {
      names.emplace_back(grid.text_of(grid.rows[row], field));
    }
    const Table header(Grid(), std::move(names));
    if (std::ranges::all_of(wanted, [&](const std::string& name) { return header.find(name).has_value(); }))
      return true;
  }
  return false;
}

}  // namespace

Table read_workbook(std::string_view bytes, const std::string& source, const TableOptions& options) {
  const ZipArchive archive(bytes, source);
  const std::string main =
      archive.read("_rels/.rels") ? Links(archive, "", source).find("Type", "/officeDocument") : "";
  if (!main.ends_with("workbook.xml")) {
    fail(ErrorKind::unsupported, "{} is a zip archive, but no .xlsx workbook. Save it as .xlsx or as CSV.", source);
  }
  const Part workbook(archive, main, source);
  const Links links(archive, main, source);
  const SharedParts shared(workbook.root(), Part(archive, links.find("Type", "/sharedStrings"), source).root(),
                           Part(archive, links.find("Type", "/styles"), source).root());
  std::vector<Sheet> sheets;
  for (const pugi::xml_node sheet : children(child(workbook.root(), "sheets"), "sheet")) {
    if (sheets.size() == most_sheets)
      fail(ErrorKind::limit, "{} has more than {} sheets.", source, with_commas(most_sheets));
    sheets.push_back({.name = std::string(attribute(sheet, "name")),
                      .member = links.find("Id", attribute(sheet, "id"), true),
                      .hidden = attribute(sheet, "state").ends_with("idden")});
  }
  const auto read = [&](const Sheet& sheet) {
    const std::string place = formatted("{}, sheet \"{}\"", source, printable(sheet.name));
    const Part part(archive, sheet.member, source);
    if (part.root().empty()) fail(ErrorKind::invalid_data, "{} is missing. The file is damaged.", place);
    return read_sheet(part.root(), shared, place);
  };
  if (!options.sheet.empty()) return {read(named_sheet(sheets, options.sheet, source)), options.header_line};

  std::vector<Sheet> filled;
  std::vector<Sheet> suited;
  Grid chosen = {.source = source};
  for (const Sheet& sheet : sheets) {
    if (sheet.hidden) continue;
    Grid grid = read(sheet);
    if (grid.rows.empty()) continue;
    filled.push_back(sheet);
    const bool suits = grid.rows.size() > 1 && has_columns(grid, options.wanted);
    if (suits) suited.push_back(sheet);
    if (suits || filled.size() == 1) chosen = std::move(grid);
  }
  if (filled.size() > 1 && suited.size() != 1) {
    fail(ErrorKind::invalid_argument, "{} has the sheets {}. Choose one with --sheet.", source, names_of(filled));
  }
  if (filled.size() > 1) {
    chosen.notes.push_back(formatted("Read the sheet {}, of {}.", names_of(suited), names_of(filled)));
  }
  return {std::move(chosen), options.header_line};
}

}  // namespace treadle::io

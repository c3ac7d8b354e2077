// Tables as people save them.
#include <zlib.h>

#include "fuzz/targets.h"
#include "treadle/base/thread_pool.h"
#include "treadle/io/table.h"
#include "treadle/io/table/zip.h"
#include "treadle/ml/table/inference.h"

namespace treadle::fuzz {
namespace {

constexpr std::string_view members[] = {
    "_rels/.rels",          "xl/workbook.xml",          "xl/_rels/workbook.xml.rels", "xl/styles.xml",
    "xl/sharedStrings.xml", "xl/worksheets/sheet1.xml", "xl/worksheets/sheet2.xml"};

void read_and_infer(std::string_view input, const std::string& sheet) {
  static ThreadPool pool(1);
  Table table = read_table(scratch_file("table", input), {.sheet = sheet, .threads = 1});
  ml::infer_columns(table, {}, pool);
}

Inputs csv_seeds() {
  Inputs seeds = fixture_files("tables", ".csv");
  seeds.emplace_back(
      "\xEF\xBB\xBFsep=;\r\nday;price;note\r\n31.01.2024;1.234,50 \xE2\x82\xAC;\"a \"\"b\"\"\r\nc\"\r\n");
  seeds.emplace_back("Report\n\nid\twhen\tshare\n1\t2024-02-29T10:00Z\t(12%)\n2\tMar 3, 2024\tNA\nTotal\t\t-12%\n");
  return seeds;
}

/// Stores the pieces of `input` between zero bytes as the members above, so that changes reach the XML.
std::string zip_of(std::string_view input) {
  std::string files;
  std::string directory;
  for (const std::string_view name : members) {
    const std::string_view text = input.substr(0, input.find('\0'));
    input.remove_prefix(std::min(input.size(), text.size() + 1));
    if (text.empty()) continue;
    const std::string fields = std::string(10, '\0') +
                               little_endian(crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()), 4) +
                               little_endian(text.size() << 32 | text.size(), 8) + little_endian(name.size(), 4);
    directory.append("PK\1\2..").append(fields).append(10, '\0').append(little_endian(files.size(), 4)).append(name);
    files.append("PK\3\4").append(fields).append(name).append(text);
  }
  return files + directory + "PK\5\6" + std::string(12, '\0') + little_endian(files.size(), 6);
}

Inputs workbook_seeds() {
  Inputs seeds;
  for (const std::string& file : fixture_files("tables", ".xlsx")) {
    const io::ZipArchive archive(file, "seed");
    std::string pieces;
    for (const std::string_view name : members) pieces += archive.read(name).value_or("") + '\0';
    seeds.insert(seeds.end(), {file, pieces});
  }
  return seeds;
}

void read_workbook(std::string_view input) {
  read_and_infer(input.starts_with("PK") ? std::string(input) : zip_of(input), "1");
}

}  // namespace

std::vector<Target> table_targets() {
  return {{"csv", [](std::string_view input) { read_and_infer(input, ""); }, csv_seeds, {"io/table", "ml/table"}},
          {"workbook", read_workbook, workbook_seeds, {"io/table"}}};
}

}  // namespace treadle::fuzz

// Workbooks put together by hand, from ECMA-376.
#include "io/file_bytes.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/format.h"
#include "treadle/io/table.h"

namespace treadle::testing {
namespace {

using namespace file_bytes;
using Strings = std::vector<std::string>;

std::string text_cell(const std::string& text, const std::string& place = "") {
  return formatted(R"(<c r="{}" t="inlineStr"><is><t>{}</t></is></c>)", place, text);
}

std::string sheet_of(const Strings& rows) {
  std::string xml;
  for (const std::string& cells : rows) xml += "<row>" + cells + "</row>";
  return "<sheetData>" + xml + "</sheetData>";
}

class Workbooks : public ::testing::Test {
 protected:
  Table read(const Members& members, const TableOptions& options = {}) const {
    return read_table(folder.write("a.xlsx", zip(members)), options);
  }

  Table read_sheet(const std::string& sheet) const { return read(workbook(sheet), {.header_line = 0}); }
  std::string value_of(const std::string& cell) const { return std::string(read_sheet(sheet_of({cell})).cell(0, 0)); }

  /// A number in a cell whose style has that format. `code` defines the format, unless it is empty.
  std::string styled(const std::string& number, int format, const std::string& code = "",
                     const std::string& system = "0") const {
    Members members = workbook(sheet_of({R"(<c s="0"><v>)" + number + "</v></c>"}));
    const std::string own = code.empty() ? "" : formatted("<numFmt numFmtId='{}' formatCode='{}'/>", format, code);
    members["xl/styles.xml"] =
        formatted("<styleSheet><numFmts>{}</numFmts><cellXfs><xf numFmtId='{}'/></cellXfs></styleSheet>", own, format);
    members["xl/workbook.xml"].insert(10, "<workbookPr date1904='" + system + "'/>");
    return std::string(read(members, {.header_line = 0}).cell(0, 0));
  }

  /// With a second sheet, named Other.
  static Members two_sheets(const Strings& first, const Strings& second, const std::string& state = "visible") {
    Members members = workbook(sheet_of(first), "<sheet name='Other' r:id='aa' state='" + state + "'/>");
    members["xl/_rels/workbook.xml.rels"].insert(15, R"(<Relationship Id="aa" Target="/xl/other.xml"/>)");
    members["xl/other.xml"] = "<worksheet>" + sheet_of(second) + "</worksheet>";
    return members;
  }

  TemporaryFolder folder;
};

TEST_F(Workbooks, EachTypeOfCellGivesItsValue) {
  EXPECT_EQ(value_of(R"(<c t="b"><v>0</v></c>)"), "FALSE");
  EXPECT_EQ(value_of(R"(<c t="b"><v>false</v></c>)"), "FALSE");
  EXPECT_EQ(value_of(R"(<c t="b"><v>1</v></c>)"), "TRUE");
  EXPECT_EQ(value_of(R"(<c t="e"><v>#N/A</v></c>)"), "#N/A");
  EXPECT_EQ(value_of(R"(<c t="n" s="0"><v>2.50</v></c>)"), "2.5");
  EXPECT_EQ(value_of(R"(<c t="str"><f>A2</f><v/></c><c/><x:c t="s"><x:v>0</x:v></x:c>)"), "name");
  EXPECT_EQ(value_of(R"(<c t="inlineStr"><is><r><t>a</t></r><rPh><t>x</t></rPh><r><t>b</t></r></is></c>)"), "ab");
  EXPECT_EQ(value_of(text_cell("_x0000__x0080__x0041-_x000D__x007E_")), "_x0000__x0080__x0041-~");
}

TEST_F(Workbooks, AFormatDecidesWhetherANumberIsADate) {
  for (const int format : {14, 17, 22, 27, 31, 36, 50, 58}) EXPECT_EQ(styled("45351", format), "2024-02-29") << format;
  for (const int format : {13, 18, 21, 26, 32, 49, 59}) EXPECT_EQ(styled("45351", format), "45351") << format;
  for (const char* code : {"mm/yy", R"("on "[Red]\ D)"}) EXPECT_EQ(styled("45351", 164, code), "2024-02-29") << code;
  for (const char* code : {R"(0 "days")", "[Red]0", R"(0\d_y*d)", R"(0"d)"}) {
    EXPECT_EQ(styled("45351", 14, code), "45351") << code;
  }
}

TEST_F(Workbooks, DaysAreCountedAsExcelCountsThem) {
  EXPECT_EQ(styled("0", 14), "1899-12-31");
  EXPECT_EQ(styled("59", 14), "1900-02-28");
  EXPECT_EQ(styled("61.75", 14), "1900-03-01 18:00:00");
  EXPECT_EQ(styled("2958465", 14), "9999-12-31");
  EXPECT_EQ(styled("2958466", 14), "2958466");
  EXPECT_EQ(styled("-1", 14), "-1");
  for (const char* system : {"1", "true"}) EXPECT_EQ(styled("1", 14, "", system), "1904-01-02");
}

TEST_F(Workbooks, ACellMergedDownwardsFillsEvenARowThatEndsBeforeIt) {
  const std::string rows = sheet_of({text_cell("a") + text_cell("b"), text_cell("c"), text_cell("d")});
  const auto second_column = [&](const std::string& range) {
    const Table table = read_sheet(rows + "<mergeCells><mergeCell ref='" + range + "'/></mergeCells>");
    EXPECT_EQ(table.cell(1, 0), "c");
    return formatted("{},{},{}", table.cell(0, 1), table.cell(1, 1), table.cell(2, 1));
  };
  EXPECT_EQ(second_column("B1:B2"), "b,b,");
  EXPECT_EQ(second_column("B1:B9"), "b,b,b");
  for (const char* range : {"B1:C3", "A1:A3", "B2:B3", "B7:B9", "1:3"}) EXPECT_EQ(second_column(range), "b,,") << range;
}

TEST_F(Workbooks, RowsThatTheSheetSkipsAreEmpty) {
  const auto notes = [&](int line) {
    return read_sheet(formatted("<sheetData><row>{0}</row><row r='{1}'>{0}</row></sheetData>", text_cell("a"), line))
        .notes();
  };
  EXPECT_EQ(notes(2), Strings{});
  EXPECT_EQ(notes(3), Strings{"Left out empty rows between the records, first before row 3."});
  EXPECT_ERROR(notes(1), "row 1", "the rows are out of order");
}

TEST_F(Workbooks, TheSheetIsTheOnlyOneThatIsVisibleFilledOrSuited) {
  const Strings first = {text_cell("a"), text_cell("x")};
  const Strings second = {text_cell("b"), text_cell("y")};
  EXPECT_EQ(read(two_sheets(first, second, "veryHidden")).names(), Strings{"a"});
  EXPECT_EQ(read(two_sheets({}, second)).notes(), Strings{});
  EXPECT_EQ(read(two_sheets({}, second), {.wanted = {"absent"}}).names(), Strings{"b"});
  EXPECT_EQ(read(two_sheets(first, {text_cell("a")})).notes(),
            Strings{R"(Read the sheet "Data", of "Data", "Other".)"});
  EXPECT_EQ(read(two_sheets(first, second), {.wanted = {"a"}}).cell(0, 0), "x");
  EXPECT_EQ(read(two_sheets(first, second), {.wanted = {"B"}}).cell(0, 0), "y");
  EXPECT_ERROR(read(two_sheets(first, second), {.wanted = {"a", "b"}}), "--sheet");
}

TEST_F(Workbooks, AnArchiveMayHave64BitSizesAndAnySpellingOfItsPaths) {
  Members members = workbook(sheet_of({text_cell("a")}));
  members["XL\\Sheet.xml"] = members.extract("xl/sheet.xml").mapped();
  EXPECT_EQ(read_table(folder.write("a.xlsx", zip(members, true))).names(), Strings{"a"});
}

TEST_F(Workbooks, DamageIsNamed) {
  EXPECT_ERROR(value_of(text_cell("a", "B1") + text_cell("b", "B1")), "column 2", "the cells are out of order");
  EXPECT_ERROR(value_of("<c><v>1x</v></c>"), "\"1x\" is stored as a number");
  EXPECT_ERROR(value_of(R"(<c t="s"><v>1</v></c>)"), "its text is missing");
  EXPECT_ERROR(value_of(R"(<c t="s"><v>x</v></c>)"), "its text is missing");
  EXPECT_ERROR(value_of("<c>"), "is damaged: xl/sheet.xml");
  EXPECT_ERROR(read(workbook("", "<sheet name='Lost' r:id='b'/>")), "sheet \"Lost\" is missing");
  Members members = workbook("");
  EXPECT_ERROR(read(members), "is empty");
  members.erase("xl/styles.xml");
  EXPECT_ERROR(read(members), "it lacks xl/styles.xml");
  EXPECT_ERROR(read({{"mimetype", "ods"}}), "no .xlsx workbook");
}

}  // namespace
}  // namespace treadle::testing

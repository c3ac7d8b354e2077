#include "treadle/io/table.h"

#include <algorithm>
#include <random>

#include "support/errors.h"
#include "support/files.h"
#include "support/text.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"

namespace treadle {
namespace {

using namespace std::string_literals;
using Strings = std::vector<std::string>;
using Rows = std::vector<Strings>;

/// The names, and then the records.
Rows rows_of(const Table& table) {
  Rows rows = {table.names()};
  for (int64_t row = 0; row < table.rows(); ++row) {
    Strings& cells = rows.emplace_back();
    for (int64_t column = 0; column < table.columns(); ++column) cells.emplace_back(table.cell(row, column));
  }
  return rows;
}

class TableTest : public ::testing::Test {
 protected:
  Table read(const std::string& bytes, const TableOptions& options = {}) const {
    return read_table(folder.write("data.csv", bytes), options);
  }

  testing::TemporaryFolder folder;
};

TEST_F(TableTest, Utf16WithoutAMarkIsToldByWhereItsZerosAre) {
  for (const size_t place : {0, 1}) {
    const auto spelled = [&](int wide_letters) {  // U+4E00 has its zero in the other place
      std::string bytes;
      for (const char letter : "name,size\n" + std::string(wide_letters, '*') + ",1\nsome longer name,2\n") {
        std::string unit(2, '\0');
        unit[letter == '*' ? 1 - place : place] = letter == '*' ? '\x4E' : letter;
        bytes += unit;
      }
      return bytes;
    };
    EXPECT_EQ(read(spelled(4)).cell(0, 0), "一一一一");
    EXPECT_ERROR(read(spelled(5)), "this is no text");
  }
}

TEST_F(TableTest, EveryWayOfSavingGivesTheSameCells) {
  const Rows expected = {{"city", "size", "é"}, {"a b", "1", "x"}, {"c", "2", ""}, {"d", "3", "z"}};
  const std::string body = "a b,1,x\nc,2,\nd,3,z\n";
  const std::string clean = "city,size,é\n" + body;
  std::string little = "\xFF\xFE";
  std::string unmarked_big;
  for (const char letter : "city,size,\xE9\n" + body) {
    little += {letter, '\0'};
    unmarked_big += {'\0', letter};
  }
  for (const std::string& bytes : {
           clean,
           "\uFEFF" + clean,
           little,
           unmarked_big,
           "city,size,\xE9\n" + body,
           "city,size,e\u0301\n" + body,
           "city;size;é\r\na b;1;x\r\nc;2;\r\nd;3;z"s,
           "city\tsize\té\ra b\t1\tx\rc\t2\t\rd\t3\tz\r\x1A"s,
           "sep=|\ncity|size|é\na b|1|x\nc|2|\nd|3|z\n"s,
           " city , \"size\",é,\n\"a b\" ,1\u00A0,x,\n\n,,,\nc,2,\"\",\nd,3,z,\n"s,
           "Cities\n\n" + clean,
           "Cities,,\nAs of:,2024,\n" + clean,
           "# made on Monday, by hand, quickly\n" + clean,
           "By,the,office\n\n" + clean,
           clean + "\nSource: a survey,,\n",
           clean + "End\n",
           clean + "city,size,é\n",
       }) {
    EXPECT_EQ(rows_of(read(bytes)), expected) << bytes;
  }
}

TEST_F(TableTest, WhatIsSetAsideIsNoted) {
  EXPECT_EQ(
      read("Title\n\na,b,c\n1,2,3\n4,5,6\n\nThe end\n").notes(),
      (Strings{"Left out what stands above the header: line 1.", "Left out remarks that are no records: line 7."}));
  EXPECT_EQ(read("a,b\n1,2\n,\n3,4\n\n").notes(),
            Strings{"Left out empty rows between the records, first before line 4."});
  EXPECT_EQ(read("a,b,c\nx,2,3\ny,5,6\nz,,\n").rows(), 3);
}

TEST_F(TableTest, DecimalCommasAreNoDelimiters) {
  EXPECT_EQ(rows_of(read("a;b\n1,5;2,5\n3,5;4,5\n")), (Rows{{"a", "b"}, {"1,5", "2,5"}, {"3,5", "4,5"}}));
  EXPECT_EQ(rows_of(read("a\n1,5\n3,5\n")), (Rows{{"a"}, {"1,5"}, {"3,5"}}));
  EXPECT_EQ(rows_of(read("tags,n\nx;y,1\nz;y,2\n")), (Rows{{"tags", "n"}, {"x;y", "1"}, {"z;y", "2"}}));
}

TEST_F(TableTest, ColumnsWithoutNamesGetThem) {
  EXPECT_EQ(read(",a,b\n0,1,2\n1,3,4\n").names(), (Strings{"column 1", "a", "b"}));
  EXPECT_EQ(rows_of(read("5,7\n3,4\n", {.header_line = 0})), (Rows{{"column 1", "column 2"}, {"5", "7"}, {"3", "4"}}));
  EXPECT_EQ(read("0,1,2\n5,7,9\n").names(), (Strings{"0", "1", "2"}));
  EXPECT_EQ(read("Unit Price,b\n1,2\n").at("unit_price"), 0);
}

TEST_F(TableTest, DoubtNamesItsLineAndColumn) {
  EXPECT_ERROR(read("a,b\n\"x\ny\",1\n2,3,4\n5,6\n"), "data.csv, line 4, column 3", "3 fields");
  EXPECT_ERROR(read("a,b,c\n1,2,3\n4,5\n6,7,8\n"), "line 3, column 3", "2 of 3");
  EXPECT_ERROR(read("a,b\n1,2\n3,\"4\n5,6\n"), "line 3, column 2", "never closes");
  EXPECT_ERROR(read("a,b\n1,2\n\"x\"y,4\n"), "line 3, column 1", "doubled");
  EXPECT_ERROR(read("a,b,a\n1,2,3\n"), "columns 1 and 3");
  EXPECT_ERROR(read("5.1,3.5,x\n4.9,3.0,y\n"), "line 1, column 1", "--header-line");
  EXPECT_ERROR(read("a,b\né,1\n\xE9,2\n"), "line 3", "--encoding");
  EXPECT_ERROR(read("a,b\n1,2\n").at("c"), "no column \"c\"", "a, b");
  EXPECT_ERROR(read("\n,,\n"), "is empty");
  EXPECT_ERROR(read("\xD0\xCF\x11\xE0"), ".xls");
}

TEST_F(TableTest, AnEncodingIsFoundOrNamed) {
  const auto wide = [](std::string_view text, size_t before, size_t after) {
    std::string bytes;
    for (const char letter : text) bytes += std::string(before, 0) + letter + std::string(after, 0);
    return bytes;
  };
  const std::string text = "\xE9,b\n1,2\n";
  const Rows expected = {{"é", "b"}, {"1", "2"}};
  EXPECT_EQ(rows_of(read(wide(text, 0, 1))), expected);
  EXPECT_EQ(rows_of(read("\xFE\xFF" + wide(text, 1, 0))), expected);
  EXPECT_EQ(rows_of(read("\xFF\xFE\0\0"s + wide(text, 0, 3))), expected);
  EXPECT_EQ(rows_of(read("\0\0\xFE\xFF"s + wide(text, 3, 0))), expected);
  EXPECT_EQ(read(text).notes(), Strings{"Read as Windows-1252, since it is not UTF-8. --encoding names another."});
  EXPECT_EQ(read(text, {.encoding = "ISO-8859-5"}).names()[0], "щ");
  EXPECT_EQ(read("\u304B\u3099\n1\n").names()[0], "\u304C");
  EXPECT_EQ(read("\u1100\u1161\n1\n").names()[0], "\uAC00");
  EXPECT_EQ(read("a\n" + std::string(70'000, 'x'), {.encoding = "ASCII"}).cell(0, 0).size(), 70'000);
  EXPECT_ERROR(read(text, {.encoding = "runes"}), "\"runes\" is no encoding");
  EXPECT_ERROR(read("a\n\xE9\n", {.encoding = "ASCII"}), "line 2: this is not ASCII text");
  EXPECT_ERROR(read("a\nb\0c"s + std::string(40, 'x')), "line 2: this is no text");
  EXPECT_EQ(read("é\n" + std::string(20, '\xE9')).rows(), 1);
  EXPECT_ERROR(read("é\n" + std::string(19, '\xE9')), "line 2: this is not UTF-8");
}

TEST_F(TableTest, OptionsSettleWhatIsOtherwiseFound) {
  EXPECT_EQ(read("sep=;\r\na;b,c\r\n1;2,3\r\n").names(), (Strings{"a", "b,c"}));
  EXPECT_EQ(read("sep=;\r\na;b,c\r\n1;2,3\r\n", {.delimiter = ','}).names(), (Strings{"a;b", "c"}));
  EXPECT_EQ(read("sep=;\r\na;b\r\n1;2\r\n").place(0), "line 3");
  EXPECT_EQ(rows_of(read("a,b\n7,9\n1,2\n", {.header_line = 2})), (Rows{{"7", "9"}, {"1", "2"}}));
  EXPECT_ERROR(read("a,b\n\n1,2\n", {.header_line = 2}), "no header at line 2");
  EXPECT_ERROR(read("a,b\n1,2\n", {.sheet = "1"}), "it has no sheets");
}

TEST_F(TableTest, OnlyAFewYearsOrCountsInTurnAreNames) {
  EXPECT_EQ(read("2019,2020,2021\n5,7,9\n").rows(), 1);
  for (const std::string header : {"2019,2020,2022", "10000,10001,10002", "-1,0,1", "x,1,2"}) {
    EXPECT_ERROR(read(header + (header[0] == 'x' ? "\ny,7,9\n" : "\n5,7,9\n")), "a number stands") << header;
  }
}

TEST_F(TableTest, RowsMayEndEarlyOnlyAsAHabit) {
  EXPECT_EQ(read("a,b,c\n1,2,3\n4,5\n6,7\n8,9,1\n").notes(),
            Strings{"2 rows end early, the first at line 3. Their last values count as missing."});
  EXPECT_ERROR(read("a,b,c\n1,2,\n4,5\n6,7\n8,9,1\n"), "line 3, column 3", "2 of 3");
  const Table closed = read("a,b,\n1,2\n", {.delimiter = ','});
  EXPECT_EQ(rows_of(closed), (Rows{{"a", "b"}, {"1", "2"}}));
  EXPECT_EQ(closed.notes(), Strings{});
}

TEST_F(TableTest, AFootnoteIsMoreThanALoneWord) {
  const auto rows_with = [&](const std::string& last) { return read("a,b,c\nx,2,3\ny,5,6\n" + last + "\n").rows(); };
  for (const char* note : {"in four short words,,", "By: me,,", "\n,z,", "z"}) EXPECT_EQ(rows_with(note), 2) << note;
  for (const char* record : {"in three words,,", "\n,,z", "\n7,,"}) EXPECT_EQ(rows_with(record), 3) << record;
  EXPECT_EQ(read("a,b\n1,2\n#later\n3,4\n").notes(), Strings{"Left out remarks that are no records: line 3."});
  EXPECT_EQ(rows_of(read("# of rooms,price\n1,2\n")), (Rows{{"# of rooms", "price"}, {"1", "2"}}));
}

TEST_F(TableTest, LongListsInMessagesAreCut) {
  const auto note = [&](size_t repeats) { return read(testing::repeated("a,b\n1,2\n", repeats + 1)).notes().at(0); };
  EXPECT_EQ(note(6), "Left out the header where it is repeated: lines 3, 5, 7, 9, 11, 13.");
  EXPECT_EQ(note(8), "Left out the header where it is repeated: lines 3, 5, 7, 9, 11, 13 and 2 more.");
  std::string header = "c1";
  for (int column = 2; column <= 40; ++column) header += ",c" + std::to_string(column);
  EXPECT_ERROR(read(header).at("x"), "c39, c40.");
  EXPECT_ERROR(read(header + ",c41").at("x"), "c39, c40 and more.");
}

TEST_F(TableTest, ANameIsFoundLooselyOnlyWhereThatIsUnique) {
  const Table table = read("a b,A-B,\"net\r\n\t price\"\n1,2,3\n");
  EXPECT_EQ(table.names()[2], "net price");
  EXPECT_EQ(table.find("A-B"), 1);
  EXPECT_EQ(table.find("ab"), std::nullopt);
  EXPECT_EQ(table.find("Net-Price"), 2);
  EXPECT_EQ(read(",a\n0,1\n").notes(), Strings{"Column 1 has no name, and is called \"column 1\"."});
  EXPECT_EQ(csv_line({""}), "\"\"\n");
  EXPECT_EQ(csv_line({"", " "}), ", \n");
}

TEST_F(TableTest, WrittenLinesReadBack) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Rows rows = {{"first", "second", "third"}};
    for (int row = 0; row < 4; ++row) {
      for (std::string& cell : rows.emplace_back(3, "x")) {
        for (int i = 0; i < 4; ++i) cell += ",;\t\"\n|a "[random() % 8];
        cell += 'y';
      }
    }
    std::string bytes;
    for (const Strings& cells : rows) bytes += csv_line(cells);
    EXPECT_EQ(rows_of(read(bytes)), rows) << bytes;
  }
}

TEST_F(TableTest, ThreadsChangeNeitherCellsNorLines) {
  for (const std::string inside :
       {"\"\"", "\n\n\n\n\n\n\n\n1,2\r\n\n\n\n\n\n\n\n\n\n\"\""}) {  // a part may begin in a quoted cell
    std::string bytes = "text,number\n";
    int64_t rows = 0;
    for (; bytes.size() < (3 << 20) + 100; ++rows) bytes += "\"a" + inside + "b\"," + std::to_string(rows) + "\n\n";
    const Table one = read(bytes, {.threads = 1});
    const Table three = read(bytes, {.threads = 3});
    ASSERT_EQ(three.rows(), rows);
    for (int64_t row = 0; row < rows; row += 97) {
      ASSERT_EQ(three.cell(row, 1), std::to_string(row));
      ASSERT_EQ(three.cell(row, 0), one.cell(0, 0));
      ASSERT_EQ(three.place(row), one.place(row));
    }
    const std::string line = "line " + std::to_string(std::ranges::count(bytes, '\n') + 1) + ", column 2";
    EXPECT_ERROR(read(bytes + "x,\"y\"z\n", {.threads = 3}), line);
  }
}

TEST_F(TableTest, NoWrittenCellIsAFormula) {
  EXPECT_EQ(csv_line({"=1+1", "+SUM(A1)", "-2+3", "@x", " =y", "-inf", "-1.5e3", "a=b"}),
            "'=1+1,'+SUM(A1),'-2+3,'@x,' =y,'-inf,-1.5e3,a=b\n");
}

TEST_F(TableTest, WorkbooksGiveValuesDatesAndMergedCells) {
  const std::filesystem::path odd = testing::fixture("tables/odd.xlsx");
  const Table table = read_table(odd, {.sheet = "merged"});
  EXPECT_EQ(rows_of(table),
            (Rows{{"group", "when"}, {"a", "2024-02-29 13:30:05"}, {"a", "0.1"}, {"_x000D_", "1e-07"}}));
  EXPECT_TRUE(table.is_number(1, 1));
  EXPECT_ERROR(read_table(odd, {.sheet = "2"}), "sheet \"Formula\", row 2, column 2", "without its value");
  EXPECT_ERROR(read_table(odd, {.sheet = "3"}), "\"Merged\", \"Formula\"");

  const std::filesystem::path sales = testing::fixture("tables/sales_formatted.xlsx");
  EXPECT_ERROR(read_table(sales), "\"About\", \"Sales\"", "--sheet");
  EXPECT_EQ(read_table(sales, {.wanted = {"Churned"}}).place(0, 1),
            sales.string() + ", sheet \"Sales\", row 4, column 3 (region)");
}

TEST_F(TableTest, ADamagedWorkbookIsAnErrorOrReadsTheSame) {
  const std::string bytes = read_file(testing::fixture("tables/odd.xlsx"));
  const Rows expected = rows_of(read(bytes, {.sheet = "1"}));
  int refused = 0;
  for (size_t at = 0; at < bytes.size(); at += 7) {
    std::string changed = bytes;
    changed[at] ^= 0x55;
    try {
      EXPECT_EQ(rows_of(read(changed, {.sheet = "1"})), expected) << at;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_ERROR(read(bytes.substr(0, bytes.size() / 2)), "cut short");
}

}  // namespace
}  // namespace treadle

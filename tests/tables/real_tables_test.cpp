// Dates, units, codes, ids and gaps. Times are from Python's datetime.

#include <fmt/format.h>

#include <cmath>
#include <ctime>
#include <functional>
#include <numbers>
#include <random>

#include "data/table/open.h"
#include "data/table_formats.h"
#include "io/cell_date.h"
#include "io/encoding_file.h"
#include "io/input_layout.h"
#include "support/files.h"
#include "surefit/dataset.h"
#include "tables/samples.h"

namespace surefit::testing {
namespace {

using Kind = ColumnEncoding::Kind;

std::string written(std::time_t time, const char* format) {
  std::string text(64, '\0');
  text.resize(std::strftime(text.data(), text.size(), format, std::gmtime(&time)));
  return text;
}

/// The header, and then `row(i)` for each row.
std::string lines(const std::string& header, int rows, const std::function<std::string(int)>& row) {
  std::string bytes = header + "\n";
  for (int i = 0; i < rows; ++i) bytes += row(i) + "\n";
  return bytes;
}

constexpr std::time_t kNewYear = 1'704'067'200;  // 2024, a Monday.
constexpr std::time_t kDay = 86'400;

class RealTable : public ::testing::Test {
 protected:
  AllSamples read(const std::string& bytes, const DataOptions& options = {},
                  const char* name = "t.csv") const {
    return AllSamples(open_any_table({folder.write(name, bytes), options}));
  }
  /// By the Encoding as a model's file gives it back.
  AllSamples inputs_like(const AllSamples& train, const std::string& bytes,
                         const DataOptions& options = {}) const {
    const auto saved =
        std::make_shared<Encoding>(parse_encoding(encoding_json(*train.encoding), "saved"));
    return AllSamples(open_table({folder.write("u.csv", bytes), options, saved, false}));
  }
  /// A table of these cells, and a label.
  AllSamples column(const Strings& cells, const std::string& name = "v") const {
    return read(lines(name + ",label", static_cast<int>(cells.size()),
                      [&](int i) { return '"' + cells[i] + (i % 2 == 0 ? "\",a" : "\",b"); }));
  }
  ::testing::AssertionResult refuses(const std::string& bytes, const Strings& parts,
                                     const DataOptions& options = {},
                                     const char* name = "t.csv") const {
    return throws<InputError>([&] { read(bytes, options, name); }, parts);
  }

  ScratchFolder folder;
};

TEST_F(RealTable, FillsAndMarksGapsAndRemembersHow) {
  const AllSamples train = read("a,b,c,none,label\n1,5,u,,x\n,6,,,y\n3,7,v,NA,x\n99,99,w,,\n");
  EXPECT_EQ(train.x, (Matrix{{1, 0, 5, 1, 0}, {2, 1, 6, 0, 0}, {3, 0, 7, 0, 1}}));
  EXPECT_TRUE(train.found("missing-values", {"1 in \"a\"; 1 in \"c\""}));
  EXPECT_TRUE(train.found("samples-skipped", {"1 of 4 rows", "line 5, column \"label\""}));
  EXPECT_TRUE(train.found("empty-column", {"\"none\""}));
  EXPECT_EQ(inputs_like(train, "a,b,c\nNaN,,v\n").x, (Matrix{{2, 1, 6, 0, 1}}));
  EXPECT_TRUE(throws<InputError>([&] { inputs_like(train, "a,b,c\ntall,1,v\n"); }, {"\"tall\""}));

  const AllSamples rare =
      inputs_like(train, lines("a,b,c", 10, [](int i) { return i == 0 ? "tall,1,v" : "1,1,v"; }));
  EXPECT_EQ(rare.x.at(0), (Numbers{2, 1, 1, 0, 1}));
  EXPECT_TRUE(rare.found("samples-filled", {"tall"}));
  EXPECT_EQ(read("dose,t,label\n5,1,\n,2,x\n,3,y\n").x, (Matrix{{2}, {3}}));

  const AllSamples worded = column({"1", "refused", "5"});
  EXPECT_EQ(worded.x, (Matrix{{1, 0}, {3, 1}, {5, 0}}));
  EXPECT_TRUE(worded.found("samples-filled", {"line 3", "refused"}));
  EXPECT_EQ(inputs_like(worded, "v\n2\n\"1O\"\n").x.at(0), (Numbers{2, 0}));
  EXPECT_EQ(read("a,label\n1,x\n,y\n", {.features = {.mark_gaps = false}}).x, (Matrix{{1}, {1}}));
}

TEST_F(RealTable, LeavesOutALastRowThatSumsTheOthers) {
  const AllSamples table = read("shop,n,sales\nu,1,1.5\nv,2,2\nTotal,,3.5\n");
  EXPECT_EQ(table.x, (Matrix{{1, 0, 1}, {0, 1, 2}}));
  EXPECT_TRUE(table.found("total-row", {"line 4", "left out"}));
  EXPECT_EQ(read("kind,sales\nTotal,1.5\nPart,2\nTotal,3\n").x.size(), 3);
}

TEST(Date, ReadsWhatStrftimeWrites) {
  std::mt19937 random(3);
  for (int i = 0; i < 300; ++i) {
    const std::time_t time = static_cast<std::time_t>(random() % 3'000'000'000) + kDay;
    const auto check = [&](const char* format, std::time_t step, DateOrder order = {}) {
      ASSERT_EQ(parse_date(written(time, format), order), time / step * step)
          << written(time, format);
    };
    for (const char* format : {"%F", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%d %B %Y",
                               "%b %-d, %Y", "%d-%b-%y", "%A, %B %d, %Y"}) {
      check(format, kDay);
    }
    for (const char* format : {"%F %T", "%FT%TZ", "%FT%T.000+05:30", "%Y%m%dT%H%M%S",
                               "%a, %d %b %Y %T GMT", "%F %I:%M:%S %p"}) {
      check(format, 1);
    }
    check("%-m/%-d/%y %-I:%M %p", 60, DateOrder::MonthFirst);
    check("%d/%m/%Y %H:%M", 60, DateOrder::DayFirst);
    check("%d-%m-%Y", kDay, DateOrder::DayFirst);
  }
  EXPECT_EQ(parse_date("2024-01", {}), kNewYear);
  EXPECT_EQ(parse_date("Jan 2024", {}), kNewYear);
  EXPECT_EQ(parse_date("1st January 2024", {}), kNewYear);
  EXPECT_EQ(parse_date("14:30:00.5", {}), 52'200.5);
  for (const char* text : {"2023-02-29", "2024-13-01", "1.2.10", "10.0.0.1", "1/2", "May", "25:00",
                           "555-12-3456", "2024-01-02 is a day", "12 Main 2024", "18-24"}) {
    EXPECT_FALSE(parse_date(text, DateOrder::DayFirst)) << text;
  }
}

TEST_F(RealTable, DatesBecomeATrendAndTheCyclesThatRepeat) {
  const auto every = [&](std::time_t step, int rows) {
    return read(lines("when,label", rows,
                      [&](int i) { return written(kNewYear + i * step, "%F %T") + ",1.5"; }));
  };
  EXPECT_EQ(every(kDay, 5).encoding->columns[0].date.periods, Numbers{});
  EXPECT_EQ(every(3600, 400).encoding->columns[0].date.periods, (Numbers{kDay, 7 * kDay}));
  EXPECT_EQ(every(7 * kDay, 110).encoding->columns[0].date.periods, Numbers{365.2425 * kDay});

  // Days 0 to 20 have the mean 10 and the variance 110 / 3. 1970 began on a Thursday.
  const Numbers later = inputs_like(every(kDay, 21), "when\n31 Jan 2024\n").x.at(0);
  ASSERT_EQ(later.size(), 3);
  EXPECT_NEAR(later[0], 20 / std::sqrt(110.0 / 3), 1e-6);
  EXPECT_NEAR(later[1], std::sin(2 * std::numbers::pi * 6 / 7), 1e-6);
  EXPECT_NEAR(later[2], std::cos(2 * std::numbers::pi * 6 / 7), 1e-6);

  const Matrix with_gap{{-1, 0}, {0, 1}, {1, 0}};
  EXPECT_EQ(column({"2024-01-01", "", "2024-01-03"}).x, with_gap);
  EXPECT_EQ(column({"20240101", "", "20240103"}, "SaleDate").x, with_gap);
  EXPECT_EQ(column({"20240101", "20240103"}, "price").encoding->columns[0].kind, Kind::Number);
}

TEST_F(RealTable, NeverGuessesTheOrderOfDayAndMonth) {
  const std::string open = "d,label\n01/02/2024,a\n03/02/2024,b\n";
  EXPECT_TRUE(refuses(open, {"line 2", "\"01/02/2024\"", "--date-order"}));
  const AllSamples days = read(open, {.table = {.date_order = DateOrder::DayFirst}});
  EXPECT_EQ(days.encoding->columns[0].date.span, kDay);
  EXPECT_EQ(inputs_like(days, "d\n04/02/2024\n").x, (Matrix{{2}}));
  EXPECT_TRUE(read(open + "12/31/2024,a\n").found("column-kinds", {"month first"}));
  EXPECT_TRUE(refuses(open + "12/31/2024,a\n31/12/2024,a\n", {"line 4", "the day first"}));
}

TEST_F(RealTable, HoldsOutTheLatestRowsIfTheyAreInTimeOrder) {
  const auto held_out = [&](const std::function<int(int)>& day, const DataOptions& options = {}) {
    const std::string bytes =
        lines("d,label", 100, [&](int i) { return written(kNewYear + day(i) * kDay, "%F,1.5"); });
    const Dataset part = Dataset::open(folder.write("t.csv", bytes), options).split(0.04).second;
    Strings rows;
    for (std::int64_t i = 0; i < part.size(); ++i) rows.push_back(part.origin(i));
    return rows;
  };
  const Strings last{"97", "98", "99", "100"};
  EXPECT_EQ(held_out([](int i) { return i / 2; }), last);
  EXPECT_EQ(held_out([](int i) { return -i; }), (Strings{"1", "2", "3", "4"}));
  EXPECT_EQ(held_out([](int i) { return i % 50; }), (Strings{"49", "50", "99", "100"}));
  EXPECT_EQ(held_out([](int i) { return i * 37 % 100; }),
            held_out([](int i) { return i; }, {.split_by_time = false}));
}

TEST_F(RealTable, ReadsNumbersWithUnitsAndBounds) {
  EXPECT_EQ(column({"412 kg", "3kg", "500 g", "1 Kg"}).x, (Matrix{{412}, {3}, {0.5}, {1}}));
  EXPECT_EQ(column({"$1,200", "-$5", "($30)", "$1.5M", "$2k"}).x,
            (Matrix{{1200}, {-5}, {-30}, {1.5e6}, {2000}}));
  EXPECT_EQ(column({"1.200,50 €", "3,25\u00a0€"}).x, (Matrix{{1200.5}, {3.25}}));
  EXPECT_EQ(column({"12%", "-0.5 %"}).x, (Matrix{{12}, {-0.5}}));
  EXPECT_EQ(column({"1 year", "2 years", "6 months", "3 years"}).x, (Matrix{{1}, {2}, {0.5}, {3}}));
  EXPECT_EQ(column({"7", "<5", "9.5", "100+"}).x, (Matrix{{7, 0}, {5, -1}, {9.5, 0}, {100, 1}}));
  EXPECT_TRUE(column({"5%", "0.07", "6%"}).found("unit-assumed", {"1 of \"v\""}));
  EXPECT_TRUE(column({"10", "1O", "12", "14"}).found("samples-filled", {"\"1O\""}));

  const AllSamples weights = column({"1,200.5 kg", "3 kg"});
  EXPECT_EQ(inputs_like(weights, "v\n\"1,200\"\n2 t\n").x, (Matrix{{1200}, {2000}}));
  EXPECT_TRUE(inputs_like(weights, "v\n<5\n").found("bounds-as-numbers"));
  EXPECT_TRUE(throws<InputError>([&] { inputs_like(weights, "v\n5 km\n"); }, {"in \"kg\""}));
}

TEST_F(RealTable, TellsCodesFromNumbers) {
  const auto values = [&](const Strings& cells) {
    return column(cells).encoding->columns[0].values;
  };
  EXPECT_EQ(values({"01234", "75001", "01234"}), (Strings{"01234", "75001"}));
  EXPECT_EQ(values({"True", "TRUE", "false", "true"}), (Strings{"True", "false"}));
  EXPECT_EQ(values({"NA", "DE", "FR"}), (Strings{"DE", "FR", "NA"}));
  EXPECT_EQ(values({"2", "more", "4", "more", "2", "more"}), (Strings{"2", "4", "more"}));
  EXPECT_EQ(values({"1st", "2nd", "3rd", "4th"}).size(), 4);
  Strings tickets;
  for (int i = 0; i < 200; ++i) tickets.push_back((i % 8 < 2 ? "PC " : "") + std::to_string(i / 2));
  EXPECT_EQ(values(tickets).size(), 100);
}

TEST_F(RealTable, LeavesOutIdsAndCarriesThem) {
  const auto inputs = [&](const std::string& name, int step, const DataOptions& options = {}) {
    const auto row = [&](int i) { return fmt::format("{},{},1.5", 1 + i * step, i % 3); };
    return read(lines(name + ",size,label", 30, row), options).encoding->columns.size();
  };
  EXPECT_EQ(inputs("PassengerId", 7), 1);
  EXPECT_EQ(inputs("instant", 1), 1);
  EXPECT_EQ(inputs("year", 1), 2);
  EXPECT_EQ(inputs("paid", 7), 2);
  EXPECT_EQ(inputs("id", 1, {.numeric_columns = {"id"}}), 2);

  const AllSamples train = read("ref,a,label\n7,1,x\n7,2,y\n", {.id_columns = {"ref"}});
  const AllSamples later = inputs_like(train, "a,ref\n5,007\n,008\n");
  EXPECT_EQ(later.x.at(0), Numbers{5});
  EXPECT_EQ(later.reader->ids(0), (NamedCells{{"ref", "007"}}));
  EXPECT_EQ(later.reader->ids(1), (NamedCells{{"ref", "008"}}));
  EXPECT_TRUE(inputs_like(train, "a\n5\n").reader->ids(0).empty());
}

TEST_F(RealTable, ManyCategoriesBecomeAnIndex) {
  const std::string bytes = "n,shop_id,c,label\n1,30,u,x\n,10,v,y\n3,30,u,x\n4,20,u,y\n5,10,u,y\n";
  const AllSamples table = read(bytes, {.features = {.most_one_hot = 2}});
  EXPECT_EQ(table.x.at(0), (Numbers{1, 0, 2, 1, 0}));
  EXPECT_EQ(inputs_like(table, "n,shop_id,c\n1,10,v\n1,20,v\n").x,
            (Matrix{{1, 0, 1, 0, 1}, {1, 0, 0, 0, 1}}));
  using enum InputPart::Kind;
  std::vector<std::tuple<InputPart::Kind, int, int, int>> parts;
  for (const InputPart& part : input_layout(*table.encoding))
    parts.emplace_back(part.kind, part.start, part.width, part.size);
  EXPECT_EQ(parts, (decltype(parts){
                       {Number, 0, 1, 0}, {Flag, 1, 1, 0}, {Index, 2, 1, 3}, {OneHot, 3, 2, 0}}));

  const std::string many =
      lines("c,label", 10'003, [](int i) { return fmt::format("{},x", std::min(i, 10'001)); });
  const OpenedReader capped =
      open_table({folder.write("t.csv", many), {.categorical_columns = {"c"}}});
  EXPECT_EQ(capped.encoding->columns[0].values.size(), 10'000);
  EXPECT_EQ(capped.encoding->columns[0].values.back(), "10001");
}

TEST_F(RealTable, WholeNumbersOfManyValuesAreAmounts) {
  const auto classes = [&](const std::string& name, const std::function<int(int)>& label,
                           const DataOptions& options = {}) {
    const auto row = [&](int i) { return fmt::format("{},{}", i % 7, label(i)); };
    return read(lines("a," + name, 520, row), options).encoding->classes.size();
  };
  EXPECT_EQ(classes("label", [](int i) { return 1000 * (i % 90); }), 0);
  EXPECT_EQ(classes("rings", [](int i) { return i % 2 == 0 ? 9 : 1 + i / 2 % 29; }), 0);
  EXPECT_EQ(classes("letter", [](int i) { return i % 26; }), 26);
  EXPECT_EQ(classes("label", [](int i) { return i % 2 == 0 ? 9 : i / 2 % 40; }), 40);
  EXPECT_EQ(classes("grade", [](int i) { return 6 + i % 15; }), 0);
  EXPECT_EQ(classes("class", [](int i) { return 6 + i % 15; }), 15);
  EXPECT_EQ(classes("quality", [](int i) { return 3 + i % 6; }), 6);
  EXPECT_EQ(classes("y", [](int i) { return 1000 * (i % 90); }, {.classification = true}), 90);
  const auto price = [](int i) { return fmt::format("{},\"${},500\"", i % 7, i + 1); };
  EXPECT_EQ(read(lines("a,price", 30, price)).y.at(1), 2500);
  EXPECT_EQ(read("a,weight\n1,10.5 kg\n2,7 kg\n").y, (Numbers{10.5, 7}));
  EXPECT_EQ(read("a,income\n1,<=50K\n2,>50K\n3,>50K\n").y, (Numbers{0, 1, 1}));
}

TEST_F(RealTable, ReadsSeveralLabels) {
  const std::string bytes = "a,p,q,f,g,kind\n1,2,$3,yes,0,u\n4,5.5,$6,No,1,v\n";
  const AllSamples amounts = read(bytes, {.label = "q", .more_labels = {"p"}});
  EXPECT_EQ(sample_of(*amounts.reader, 1).at(1), (Numbers{6, 5.5}));
  EXPECT_FALSE(amounts.encoding->labels_are_flags);
  const AllSamples flags = read(bytes, {.label = "f", .more_labels = {"g"}});
  EXPECT_EQ(sample_of(*flags.reader, 0).at(1), (Numbers{1, 0}));
  EXPECT_TRUE(flags.encoding->labels_are_flags);
  EXPECT_TRUE(refuses(bytes, {"\"kind\" holds classes"}, {.label = "p", .more_labels = {"kind"}}));
}

TEST_F(RealTable, ReadsJsonLinesAsItReadsCsv) {
  const Matrix expected = read("n,at.city,label\n1.234,Oslo,true\n,\"a\nb\",false\n3,,true\n").x;
  const Strings rows{R"({"n": 1.234, "at": {"city": "Oslo"}, "label": true})",
                     R"({"label": false, "at": {"city": "a\nb"}, "n": NaN})",
                     R"({"n": 3, "label": true})"};
  const std::string jsonl = rows[0] + "\r\n\r\n" + rows[1] + "\r\n" + rows[2];
  EXPECT_EQ(read(jsonl, {}, "t.jsonl").x, expected);
  EXPECT_EQ(read(gzipped("\xef\xbb\xbf" + jsonl), {}, "t.ndjson.gz").x, expected);
  EXPECT_EQ(read("[\n" + rows[0] + ",\n" + rows[1] + "," + rows[2] + "]", {}, "t.json").x,
            expected);
  EXPECT_TRUE(refuses(jsonl + "\n{\"n\": 1,", {"line 5", "expected JSON"}, {}, "t.jsonl"));
  EXPECT_TRUE(refuses(R"({"a": 1, "a": 2})", {"\"a\" twice"}, {}, "t.jsonl"));
  EXPECT_TRUE(refuses("{\"a\":" + std::string(99, '['), {"16 levels"}, {}, "t.jsonl"));
  EXPECT_TRUE(refuses(R"({"a": {"0": 1}, "b": {"0": 2}})", {"orient="}, {}, "t.json"));
}

TEST_F(RealTable, ReadsAWorkbookAsItReadsCsv) {
  // make_workbooks.py wrote these.
  const AllSamples expected = read(
      "sold,zip,size,open,price\n2024-01-31,01234,1.1,TRUE,10.5\n2024-02-01 12:30,75001,,FALSE,21\n"
      "2024-03-05,01234,1.234,TRUE,7\n");
  for (const char* name : {"openpyxl", "xlsxwriter_1904"}) {
    const std::string path = fmt::format("tests/tables/files/{}.xlsx", name);
    const AllSamples sheet(open_any_table({path}));
    EXPECT_EQ(sheet.x, expected.x);
    EXPECT_EQ(sheet.y, expected.y);
    EXPECT_EQ(encoding_json(*sheet.encoding), encoding_json(*expected.encoding));
    EXPECT_TRUE(sheet.found("table-title", {"Sales"}));
    EXPECT_TRUE(sheet.found("sheet-assumed", {"\"2024\""}));
    EXPECT_EQ(AllSamples(open_any_table({path, {.table = {.sheet = "Other"}}})).x,
              (Matrix{{5}, {6}}));
    EXPECT_TRUE(throws<InputError>(
        [&] {
          open_any_table({path, {.table = {.sheet = "x"}}});
        },
        {"\"Other\""}));
  }
}

TEST_F(RealTable, SaysHowToConvertWhatItCannotRead) {
  EXPECT_TRUE(refuses(std::string("PAR1\0", 5), {"pandas.read_parquet", "/t.parquet ", "/t.csv"},
                      {}, "t.parquet"));
  EXPECT_TRUE(refuses("\xd0\xcf\x11\xe0", {"Save As"}, {}, "t.xls"));
  const std::string path = folder.write_zip(
      "t.xlsx", {{"xl/_rels/workbook.xml.rels", "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>"}});
  EXPECT_TRUE(throws<InputError>([&] { Dataset::open(path); }, {"DTD", "as CSV"}));
}

}  // namespace
}  // namespace surefit::testing

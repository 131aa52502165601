#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <random>
#include <thread>

#include "data/table/open.h"
#include "io/cell.h"
#include "support/files.h"
#include "tables/samples.h"

namespace surefit::testing {
namespace {

class Table : public ::testing::Test {
 protected:
  AllSamples read(const std::string& bytes, const DataOptions& options = {}) const {
    return AllSamples(open_table({folder.write("t.csv", bytes), options}));
  }
  AllSamples read_like(const AllSamples& train, const std::string& bytes,
                       bool labelled = true) const {
    return AllSamples(open_table({folder.write("u.csv", bytes), {}, train.encoding, labelled}));
  }
  ::testing::AssertionResult refuses(const std::string& bytes, const Strings& parts,
                                     const DataOptions& options = {}) const {
    return throws<InputError>([&] { read(bytes, options); }, parts);
  }

  ScratchFolder folder;
};

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

const std::string kRows = "1.5,León,yes\n-2,Oslo,no\n0.25,León,no\n";
const std::string kClean = "size,city,label\n" + kRows;
const Matrix kCleanInputs = {{1.5, 1, 0}, {-2, 0, 1}, {0.25, 1, 0}};

TEST_F(Table, GivesTheSameHoweverItWasSaved) {
  const std::u16string wide =
      u"size\tcity\tlabel\r\n1.5\tLeón\tyes\r\n-2\tOslo\tno\r\n0.25\tLeón\tno";
  const std::string semicolons = replaced(kClean, ",", ";");
  const Strings variants = {
      kClean,
      gzipped(kClean),
      "\xef\xbb\xbf" + kClean,
      utf16(u"\ufeff" + wide, false),
      utf16(u"\ufeff" + wide, true),
      utf16(wide, false),
      gzipped(utf16(wide, true)),
      replaced(kClean, "ó", "\xf3"),
      replaced(kClean, "1.5,León", "15e-1,Leo\u0301n"),
      replaced(kClean, "\n", "\r\n"),
      replaced(kClean, "\n", "\r"),
      replaced(kClean, "\n", "\n\n , ,\n"),
      replaced(kClean, "\n", ",\n"),
      "size,city,label\n" + replaced(kRows, "\n", ",,\n"),
      "size,city,label,\n" + kRows,
      replaced(kClean, ",", " ,\u00a0 "),
      replaced(kClean, ",", "|"),
      replaced(replaced(kClean, "León", " \"León\" "), "-2", "\"−2\""),
      semicolons,
      replaced(semicolons, ".", ","),
      "sep=;\r\n" + semicolons,
      "Towns\n\n" + kClean,
      "Towns,,\n,,\n" + kClean,
      "Towns, by size\nExported:,2024\n\n" + kClean,
      "size,city,label\n1.5,León,yes\nsize,city,label\n-2,Oslo,no\n0.25,León,no\n",
      ",size,city,label\n7,1.5,León,yes\n3,-2,Oslo,no\n4,0.25,León,no\n",
      "Label,size,city\nyes,1.5,León\nno,-2,Oslo\nno,0.25,León\n",
      kRows,
      "Towns\n" + kRows,
      replaced(replaced(kRows, ",", ";"), ".", ","),
  };
  for (const std::string& variant : variants) {
    SCOPED_TRACE(variant);
    const AllSamples table = read(variant);
    EXPECT_EQ(table.x, kCleanInputs);
    EXPECT_EQ(table.y, (Numbers{1, 0, 0}));
    EXPECT_EQ(table.origins, (Strings{"1", "2", "3"}));
    EXPECT_EQ(table.encoding->columns.at(1).values, (Strings{"León", "Oslo"}));
    EXPECT_EQ(table.encoding->classes, (Strings{"no", "yes"}));
  }
  EXPECT_EQ(read("c,label\nLa Paz,x\nLa\u00a0Paz,y\n").x, (Matrix{{1}, {1}}));
}

TEST_F(Table, SaysWhatItAssumed) {
  EXPECT_TRUE(read("Towns\n\n" + kClean).found("table-title", {"line 3", "Towns"}));
  EXPECT_TRUE(read(kRows).found("no-header", {"line 1"}));
  EXPECT_TRUE(read(kRows).found("label-assumed", {"column3"}));
  EXPECT_TRUE(read(replaced(kClean, "ó", "\xf3")).found("charset-assumed", {"Windows-1252"}));
  EXPECT_TRUE(read(",a,b\n0,5,x\n1,6,y\n").found("index-column"));
  EXPECT_TRUE(read("Id,a,b\n1,5,x\n2,6,y\n").found("id-column", {"\"Id\""}));
  EXPECT_TRUE(read("shop,a\nx,1.5\ny,2\nTotal,3.5\n").found("total-row", {"line 4"}));
  EXPECT_TRUE(read("a,b\nRed,x\nred,y\n").found("similar-values", {"\"Red\" and \"red\""}));
  EXPECT_TRUE(read("a,b\n1,x\n2,x\n").found("one-class"));
}

TEST_F(Table, TellsHeadersFromData) {
  EXPECT_EQ(read("0,1,2,label\n5,3,4,a\n7,7,7,b\n").x, (Matrix{{5, 3, 4}, {7, 7, 7}}));
  EXPECT_EQ(read("x,s,p\nx,y,e\nb,s,e\n").x.size(), 3);
  EXPECT_EQ(read("cap,stem,kind\nx,y,e\nb,s,e\n").x.size(), 2);
  EXPECT_EQ(read("1,2\n3,0\n", {.table = {.header = true}}).x, (Matrix{{3}}));
  EXPECT_EQ(read("a,b\nc,d\n", {.table = {.header = false}}).x.size(), 2);
  EXPECT_EQ(read("\"a\" b,c,d\n" + kClean, {.table = {.skip_lines = 1}}).x, kCleanInputs);
  // A sparse first row of data is no title.
  EXPECT_TRUE(refuses("1,,,\n1,2,3,0\n4,5,6,1\n", {"line 1", "missing"},
                      {.on_bad_sample = OnBadSample::Fail}));
}

TEST_F(Table, SettlesTheDecimalMarkOrAsks) {
  const std::string ambiguous = "a;label\n1.234;x\n5;y\n";
  EXPECT_TRUE(refuses(ambiguous, {"t.csv: line 2, column \"a\"", "1.234 or 1234", "--decimal"}));
  EXPECT_TRUE(refuses("a,label\n5,y\n\"1,234\",x\n", {"line 3", "1234 or 1.234"}));
  EXPECT_EQ(read(ambiguous, {.table = {.decimal = ','}}).x[0][0], 1234);
  EXPECT_EQ(read(ambiguous, {.table = {.decimal = '.'}}).x[0][0], 1.234F);
  EXPECT_EQ(read("a,label\n1.234,x\n5,y\n").x[0][0], 1.234F);

  const AllSamples settled = read("a;b;label\n1.234;0,5;x\n5;1 000,25;y\n");
  EXPECT_EQ(settled.x, (Matrix{{1234, 0.5}, {5, 1000.25}}));
  EXPECT_TRUE(settled.found("thousands-assumed", {"\"1.234\" is read as 1234"}));
  EXPECT_TRUE(refuses("a;label\n1,5;x\n2,5;y\n3.5;x\n", {"line 4", "decimal mark", "\"3.5\""}));
}

TEST(Cell, NumbersAreRoundedAsStrtodRoundsThem) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    std::string text = std::to_string(random() >> i % 64);
    text.insert(random() % (text.size() + 1), ".");
    if (i % 3 == 0) text += "e-" + std::to_string(random() % 40);
    if (i % 2 == 0) text.insert(0, "-");
    const double expected = std::strtod(text.c_str(), nullptr);
    ASSERT_EQ(parse_number(text, '.'), expected) << text;
    ASSERT_EQ(parse_number(replaced(text, ".", ","), ','), expected) << text;
  }
  for (const char* text : {"", ".", "-", "1.2.3", "1,23,4", "1e", "0x10", "nan", "inf", "1e999",
                           "--1", "12 34", "1,2.3", "2024-01-02"}) {
    EXPECT_FALSE(is_number(text)) << text;
  }
}

TEST_F(Table, NeverTakesAMissingValueSilently) {
  for (const std::string value :
       {"", "NA", "NaN", "null", "?", "-Infinity", "#DIV/0!", "None", "tall", "1e39"}) {
    SCOPED_TRACE(value);
    const std::string bytes = "a,b,label\n1,u,x\n\n" + value + ",u,y\n4,v,y\n";
    EXPECT_TRUE(refuses(bytes, {"t.csv: line 4, column \"a\"", value, "skip or fill"},
                        {.on_bad_sample = OnBadSample::Fail}));

    const AllSamples skipped = read(bytes, {.on_bad_sample = OnBadSample::Skip});
    EXPECT_EQ(skipped.origins, (Strings{"1", "3"}));
    EXPECT_TRUE(skipped.found("samples-skipped", {"1 of 3 rows", "line 4"}));

    const AllSamples filled = read(bytes, {.on_bad_sample = OnBadSample::Fill});
    EXPECT_EQ(filled.x.at(1), (Numbers{2.5, 1, 0}));
    EXPECT_TRUE(filled.found("samples-filled", {"line 4"}));
  }
  const DataOptions fill{.on_bad_sample = OnBadSample::Fill};
  EXPECT_EQ(read("b,label\nu,x\n?,y\nNone,y\n", fill).x, (Matrix{{0, 1}, {0, 0}, {1, 0}}));
  EXPECT_TRUE(read("a,label\n1,x\n2,\n", fill).found("samples-skipped", {"line 3"}));
  EXPECT_TRUE(refuses("a,label\n1,1.5\n2,2\n3,x\n", {"line 4", "cannot be filled"}, fill));
  EXPECT_TRUE(refuses("b,label\n,x\nNA,y\n", {"\"b\" has no values"}, fill));

  const AllSamples countries = read("c,label\nNA,x\nZA,y\n", {.categorical_columns = {"c"}});
  EXPECT_EQ(read_like(countries, "c,label\nNA,x\n").x, (Matrix{{1, 0}}));
}

TEST_F(Table, SkippedRowsTeachNothing) {
  const AllSamples table = read("a,c,label\n1,u,x\n100,w,\n,w,z\n9\n3,v,y\n",
                                {.standardize = true, .on_bad_sample = OnBadSample::Skip});
  EXPECT_EQ(table.x, (Matrix{{-1, 1, 0}, {1, 0, 1}}));
  EXPECT_EQ(table.encoding->classes, (Strings{"x", "y"}));
  EXPECT_EQ(table.origins, (Strings{"1", "5"}));
}

TEST_F(Table, StandardizesByTheTrainingSet) {
  const AllSamples train =
      read("t,c,label\n1700000001,7,x\n1700000005,7,y\n", {.standardize = true});
  EXPECT_EQ(train.x, (Matrix{{-1, 0}, {1, 0}}));
  EXPECT_EQ(read_like(train, "t,c,label\n1700000007,8,x\n").x, (Matrix{{2, 1}}));
}

TEST_F(Table, LabelsAreClassesOrNumbers) {
  const std::string whole = "a,label\n1,10\n2,2.0\n3,-1\n4,2\n5,1.000000000000000000e+01\n";
  const AllSamples classes = read(whole);
  EXPECT_EQ(classes.encoding->classes, (Strings{"-1", "2", "10"}));
  EXPECT_EQ(classes.y, (Numbers{2, 1, 0, 1, 2}));
  EXPECT_EQ(read_like(classes, "a,label\n1,10.0\n").y, Numbers{2});
  EXPECT_EQ(read(whole, {.regression = true}).y, (Numbers{10, 2, -1, 2, 10}));

  const std::string halves = "a,stars\n1,4.5\n2,3\n";
  EXPECT_EQ(read(halves).y, (Numbers{4.5, 3}));
  EXPECT_EQ(read(halves).reader->types()[1], (TensorType{{}, DType::Float32}));
  EXPECT_EQ(read(halves, {.categorical_columns = {"stars"}}).y, (Numbers{1, 0}));
  EXPECT_TRUE(refuses(halves + "3,good\n", {"line 4", "\"good\""}));
  EXPECT_TRUE(refuses("a,label\n1,cat\n2,Cat\n", {"\"Cat\" and \"cat\"", "--categorical"}));
  EXPECT_TRUE(refuses(kClean, {"no column \"kind\"", "\"city\""}, {.label = "kind"}));
}

TEST_F(Table, ReadsOtherFilesByTheTrainingSet) {
  const AllSamples train = read(kClean);
  const AllSamples test = read_like(train, "LABEL;note;City;size\nyes;;Oslo;2,5\nno;;Rome;1\n");
  EXPECT_EQ(test.x, (Matrix{{2.5, 0, 1}, {1, 0, 0}}));
  EXPECT_EQ(test.y, (Numbers{1, 0}));
  EXPECT_TRUE(test.found("unseen-categories", {"line 3", "Rome"}));

  for (const char* bytes : {"city,size\nOslo,3\n", "3,Oslo\n", "size,city,label\n3,Oslo,\n"}) {
    const AllSamples unlabelled = read_like(train, bytes, false);
    EXPECT_EQ(unlabelled.x, (Matrix{{3, 0, 1}}));
    EXPECT_TRUE(unlabelled.y.empty());
  }
  const auto refused = [&](const char* bytes, const Strings& parts) {
    return throws<InputError>([&] { read_like(train, bytes); }, parts);
  };
  EXPECT_TRUE(refused("size,city,label\n1,Oslo,maybe\n", {"line 2", "\"maybe\"", "not a class"}));
  EXPECT_TRUE(refused("size,label\n1,no\n", {"u.csv", "no column \"city\""}));
  EXPECT_TRUE(refused("size,city\n1,Oslo\n", {"no column \"label\""}));
}

TEST_F(Table, EveryRowToPredictKeepsItsNumber) {
  // A dash stands for a row that gets no prediction.
  const auto rows = [&](const AllSamples& train, const std::string& bytes,
                        OnBadSample policy = OnBadSample::Fail) {
    const AllSamples table(open_table(
        {folder.write("u.csv", bytes), {.on_bad_sample = policy}, train.encoding, false}));
    std::string text;
    for (std::size_t i = 0; i < table.x.size(); ++i) {
      EXPECT_EQ(table.origins[i], std::to_string(i + 1));
      text += table.reader->is_readable(static_cast<std::int64_t>(i))
                  ? std::to_string(static_cast<int>(table.x[i][0]))
                  : "-";
    }
    EXPECT_EQ(static_cast<bool>(table.found("samples-unreadable")), text.find('-') != text.npos);
    return text;
  };
  const AllSamples two = read("a,b,label\n1,2,x\n3,4,y\n");
  EXPECT_EQ(rows(two, "a,b\n,\n5,6\n\n\"\", \n7,8\n,\n\n"), "-5-7-");
  EXPECT_EQ(rows(two, ",\n5,6\n7,8\n"), "-57");
  EXPECT_EQ(rows(two, "a,b\n,\n"), "-");
  const std::string faults = "id,a,b\nk,5,6\nl,,6\nm,NA,\nn,1\no,7,8\n";
  EXPECT_EQ(rows(two, faults, OnBadSample::Skip), "5---7");
  EXPECT_EQ(rows(two, faults, OnBadSample::Fill), "52--7");
  const AllSamples one = read("a,label\n1,x\n3,y\n");
  EXPECT_EQ(rows(one, "a\r\n\r\n5\r\n\r\n \r\n7\r\n\r\n"), "-5--7");
  EXPECT_EQ(rows(one, "a\n5\n\"\"\n"), "5-");
  EXPECT_EQ(rows(one, "a\n5\n7\n"), "57");
}

TEST_F(Table, LeavesOutIdsButNotRepeatedValues) {
  std::string bytes = "key,shop,label\n";
  for (int i = 0; i < 600; ++i) {
    bytes += "k" + std::to_string(i) + ",s" + std::to_string(i % 300) + (i % 2 ? ",x\n" : ",y\n");
  }
  const AllSamples table = read(bytes);
  EXPECT_EQ(table.x[0].size(), 300);
  EXPECT_TRUE(table.found("id-column", {"\"key\""}));
}

TEST_F(Table, EncodesText) {
  const std::string bytes =
      "body,label\n\"The cat,\r\nthe \"\"dog\"\" and the bird\",a\nA dog bit a DOG,b\nCat,a\n";
  const AllSamples ids = read(bytes, {.text = {TextForm::Ids, 5, 4}});
  EXPECT_EQ(ids.encoding->columns[0].values, (Strings{"the", "dog", "cat"}));
  EXPECT_EQ(ids.x, (Matrix{{3, 1, 2, 1}, {3, 1, 1, 3}, {4, 0, 0, 0}}));
  EXPECT_EQ(ids.reader->types()[0], (TensorType{{4}, DType::Int32}));

  const AllSamples hot = read(bytes, {.text = {.vocabulary_size = 5}});
  EXPECT_EQ(hot.x, (Matrix{{0, 1, 1, 1, 1}, {0, 1, 0, 1, 0}, {0, 0, 0, 0, 1}}));
  EXPECT_EQ(hot.reader->types()[0].dtype, DType::UInt8);
  EXPECT_EQ(read_like(ids, "body\n\"Cat, dog\"\nthe\n", false).x,
            (Matrix{{4, 3, 0, 0}, {2, 0, 0, 0}}));
  EXPECT_EQ(read_like(ids, "body\nCat, dog\nthe, the\n", false).x,
            (Matrix{{4, 3, 0, 0}, {2, 2, 0, 0}}));
  EXPECT_TRUE(ids.found("texts-cut", {"2 of 3 texts", "last 4 tokens"}));
  EXPECT_FALSE(hot.found("texts-cut"));
  EXPECT_FALSE(hot.found("texts-unknown"));
  EXPECT_TRUE(read_like(hot, "body\ncat\nle chat\n!\n", false)
                  .found("texts-unknown", {"2 of 3", "row 2; row 3"}));

  const std::string mixed = "n,text,m,label\n7,b a,8,x\n5,b,6,y\n";
  EXPECT_EQ(read(mixed, {.text = {.vocabulary_size = 4}}).x,
            (Matrix{{7, 0, 0, 1, 1, 8}, {5, 0, 0, 1, 0, 6}}));
  EXPECT_TRUE(refuses(mixed, {"\"text\"", "beside other columns"}, {.text = {TextForm::Ids}}));
}

TEST_F(Table, NamesWhatIsMalformed) {
  EXPECT_TRUE(refuses("", {"t.csv", "no rows"}));
  EXPECT_TRUE(refuses("a,b\n", {"no rows below its header"}));
  EXPECT_TRUE(refuses("a,b\n\"x\ny\",1\nz,2,3\nz,1\n", {"line 4", "expected 2 cells, got 3"}));
  EXPECT_TRUE(refuses("a,b\n1,2\n3,\"x\n4,5\n", {"line 3, column 2", "not closed"}));
  EXPECT_TRUE(refuses("PK\3\4abc", {"workbook"}));
  EXPECT_TRUE(refuses("\1\2\3\4\5\6\7", {"binary"}));
  EXPECT_TRUE(refuses(kClean + "1,Le\xf3n,no\n", {"line 5", "not UTF-8"}));
  EXPECT_TRUE(refuses(gzipped(kClean).substr(0, 40), {"cut short"}));

  const std::string russian = "a,label\n1,\xea\xee\xf8\xea\xe0\n2,x\n";
  EXPECT_TRUE(refuses(russian, {"line 2", "may be WINDOWS-1251", "--charset"}));
  const std::string japanese =
      "a,label\n1,\x83"
      "A\x83\x81\x83\x8a\x83J\n2,\x83J\x83i\x83_\n";
  EXPECT_TRUE(refuses(japanese, {"line 2", "may be SHIFT_JIS"}));
  EXPECT_EQ(read("a,label\n1,Espa\xf1"
                 "a\n2,Ni\xf1o\n")
                .encoding->classes,
            (Strings{"España", "Niño"}));
  EXPECT_EQ(read(russian, {.charset = "cp1251"}).encoding->classes, (Strings{"x", "кошка"}));

  const std::string stray_marks = "text\tlabel\n\"so it goes\ta\nfine\tb\nsaid he\"\ta\n";
  EXPECT_TRUE(refuses(stray_marks, {"line 2", "--no-quotes"}));
  EXPECT_EQ(read(stray_marks, {.table = {.quotes = false}}).y, (Numbers{0, 1, 0}));
}

TEST_F(Table, RefusesWhatIsBeyondItsLimits) {
  EXPECT_TRUE(refuses("a" + std::string(100'000, ',') + "b\n", {"100000 cells"}));
  EXPECT_TRUE(refuses("a,b\n1,\"" + std::string(17 << 20, 'x'), {"line 2", "16 MiB"}));
  EXPECT_TRUE(
      refuses("text,b\nx,1\n", {"vocabulary size"}, {.text = {.vocabulary_size = 1LL << 40}}));
  std::string bytes = "a,label\n";
  for (int i = 0; i < 100'001; ++i) bytes += "1,c" + std::to_string(i) + "\n";
  EXPECT_TRUE(refuses(bytes, {"line 100002", "100000 different"}));
}

// Large enough for cells, characters and line ends to straddle buffers, and for the spill to reach
// its file.
TEST_F(Table, RandomRowsSurviveAPipeAndManyThreads) {
  const Strings classes = {"a\nb", "say \"hi\"", "x,y", "é€😀"};
  constexpr int kSamples = 60'000;
  std::mt19937 random(5);
  Matrix expected;
  std::string bytes = "a,b,label\r\n";
  for (int i = 0; i < kSamples; ++i) {
    const int a = static_cast<int>(random() % 100'000);
    const int label = static_cast<int>(random() % classes.size());
    expected.push_back({a + 0.5, double(i), double(label)});
    bytes += std::to_string(a) + ".5," + std::to_string(i) + ",\"" +
             replaced(replaced(classes[label], "\"", "\"\""), "\n", "\r\n") + "\"\r\n";
  }
  const std::string path = folder.path() + "/pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const std::jthread writer([&] { std::ofstream(path) << bytes; });
  const OpenedReader opened = open_table({path});
  ASSERT_EQ(opened.reader->size(), kSamples);
  EXPECT_EQ(opened.encoding->classes, classes);

  std::atomic<int> right = 0;
  const auto check = [&](int first) {
    for (int i = first; i < kSamples; i += 2) {
      Matrix sample = sample_of(*opened.reader, i);
      sample[0].push_back(sample[1][0]);
      right += sample[0] == expected[i];
    }
  };
  std::thread other(check, 0);
  check(1);
  other.join();
  EXPECT_EQ(right, kSamples);
  EXPECT_TRUE(refuses(bytes + "x,1,\"x,y\"\n",
                      {"line " + std::to_string(std::ranges::count(bytes, '\n') + 1) + ","},
                      {.on_bad_sample = OnBadSample::Fail}));
}

TEST_F(Table, NoticesWindows1252LateInAFile) {
  std::string bytes = "a,label\n";
  for (int i = 0; i < 50'000; ++i) bytes += "1,x\n";
  EXPECT_EQ(read(bytes + "2,\x80 caf\xe9").encoding->classes, (Strings{"x", "€ café"}));
}

}  // namespace
}  // namespace surefit::testing

#include "data/table_formats.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "data/array_set.h"
#include "data/table/open.h"
#include "io/random_access_file.h"
#include "io/table/json_rows.h"
#include "io/table/workbook.h"
#include "io/zip.h"

namespace surefit {
namespace {

enum class TableFormat { Csv, Json, Workbook, OtherWorkbook, Parquet, Arrow };

TableFormat table_format(const std::string& path) {
  using enum TableFormat;
  std::string start = first_bytes(path, 256);
  if (start.empty()) return Csv;  // Also a pipe, whose bytes can be looked at only once.
  const std::string extension = name_words(path).back();
  if (is_zip(path)) {
    if (extension == "xlsx" || extension == "xlsm") return Workbook;
    if (extension == "ods" || extension == "xlsb" || extension == "numbers") return OtherWorkbook;
    return extension != "npz" && std::ranges::count(zip_members(path), kWorkbookMember) > 0
               ? Workbook
               : Csv;
  }
  if (start.starts_with("\xd0\xcf\x11\xe0")) return OtherWorkbook;
  if (start.starts_with("PAR1") && start.find('\0') != start.npos) return Parquet;
  if (start.starts_with("ARROW1")) return Arrow;
  if (extension == "jsonl" || extension == "ndjson" || extension == "json") return Json;
  std::erase_if(start, [](char byte) { return byte == ' ' || byte == '\n' || byte == '\r'; });
  return extension != "txt" && (start.starts_with("{\"") || start.starts_with("[{\"")) ? Json : Csv;
}

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 ||
           std::string_view("/._-").find(static_cast<char>(byte)) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char byte : word) quoted += byte == '\'' ? "'\\''" : std::string(1, byte);
  return quoted + "'";
}

[[noreturn]] void refuse_columnar(const std::string& path, const char* format, const char* reader) {
  fail(
      "{}: Surefit does not read {} files. Convert it to CSV with pandas (pip install pandas "
      "pyarrow): python -c 'import sys, pandas; "
      "pandas.{}(sys.argv[1]).to_csv(sys.argv[2], index=False)' {} {}",
      path, format, reader, for_shell(path),
      for_shell(std::filesystem::path(path).replace_extension(".csv")));
}

ConvertedTable converted_workbook(const ReadRequest& request) {
  const auto open = [&](const std::string& member) {
    return open_zip_member(request.path, member);
  };
  try {
    return read_workbook(request.path, open, request.options.table.sheet);
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find("sheet \"") != std::string_view::npos) throw;
    fail("{}. If a spreadsheet program opens the file, save it from there as .xlsx or as CSV",
         error.what());
  }
}

}  // namespace

bool is_other_table(const std::string& path) { return table_format(path) != TableFormat::Csv; }

ReadRequest with_converted_table(ReadRequest request) {
  using enum TableFormat;
  const std::string& path = request.path;
  const TableOptions& table = request.options.table;
  const TableFormat format = table_format(path);
  const auto refuse = [&](bool is_stated, const char* flag) {
    if (is_stated) fail("{}: {} does not apply to this kind of table; leave it out", path, flag);
  };
  refuse(!table.sheet.empty() && (format == Csv || format == Json), "--sheet");
  refuse(table.delimiter != 0 && format != Csv, "--delimiter");
  refuse(!table.quotes && format != Csv, "--no-quotes");
  refuse(table.header == false && format == Json, "--no-header");
  refuse(table.skip_lines != 0 && format == Json, "--skip-lines");
  switch (format) {
    case Csv: break;
    case Json: {
      Utf8Stream text(open_file(path), request.options.charset);
      request.converted = std::make_shared<ConvertedTable>(read_json_rows(text));
      break;
    }
    case Workbook:
      request.converted = std::make_shared<ConvertedTable>(converted_workbook(request));
      break;
    case OtherWorkbook:
      fail(
          "{}: of workbooks, Surefit reads only .xlsx files without a password. Open this one in "
          "a spreadsheet program, and choose File, Save As, and .xlsx or CSV",
          path);
    case Parquet: refuse_columnar(path, "Parquet", "read_parquet");
    case Arrow: refuse_columnar(path, "Arrow or Feather", "read_feather");
  }
  return request;
}

OpenedReader open_any_table(const ReadRequest& request) {
  const ReadRequest converted = with_converted_table(request);
  try {
    return open_table(converted);
  } catch (const InputError& error) {
    // A workbook's first sheet may be a cover.
    if (!converted.converted || converted.converted->findings.empty()) throw;
    const Finding& assumed = converted.converted->findings[0];
    fail("{}. {}. {}", error.what(), assumed.message, assumed.fix);
  }
}

}  // namespace surefit

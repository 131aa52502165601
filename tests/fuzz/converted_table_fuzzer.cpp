// Tables as JSON, and as the sheet of a workbook.
// Seeds: tests/tables/files/rows.jsonl tests/tables/files/sheet.xml

#include <map>

#include "data/table/open.h"
#include "io/table/json_rows.h"
#include "io/table/workbook.h"
#include "support.h"

namespace surefit::fuzzing {
namespace {

ConvertedTable as_sheet(std::string_view bytes) {
  const std::map<std::string, std::string_view> members{
      {"xl/_rels/workbook.xml.rels",
       R"(<a><Relationship Id="1" Type="/worksheet" Target="sheet"/>)"
       R"(<Relationship Id="2" Type="/sharedStrings" Target="strings"/>)"
       R"(<Relationship Id="3" Type="/styles" Target="styles"/></a>)"},
      {kWorkbookMember, R"(<sheet name="a" id="1"/>)"},
      {"xl/strings", "<si><t>day</t></si>"},
      {"xl/styles", R"(<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>)"},
      {"xl/sheet", bytes}};
  const auto open = [&](const std::string& member) {
    return open_file(write_file("member.xml", members.at(member)));
  };
  return read_workbook("book.xlsx", open, "");
}

ConvertedTable as_json(std::string_view bytes) {
  Utf8Stream text(open_file(write_file("rows.jsonl", bytes)), "");
  return read_json_rows(text);
}

}  // namespace

void try_input(std::string_view bytes) {
  const auto table =
      std::make_shared<ConvertedTable>(bytes.starts_with('<') ? as_sheet(bytes) : as_json(bytes));
  read_samples(open_table({.path = write_file("table", ""), .converted = table}));
}

}  // namespace surefit::fuzzing

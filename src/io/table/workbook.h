#pragma once

#include <functional>
#include <memory>
#include <string>

#include "io/table/converted_table.h"

namespace surefit {

constexpr const char* kWorkbookMember = "xl/workbook.xml";

/// Opens a member of the workbook's archive.
using MemberOpener = std::function<std::unique_ptr<InputStream>(const std::string& member)>;

/// A sheet of an .xlsx file: the one called `sheet`, or else the first that is not hidden. Dates
/// become ISO 8601, and a formula gives the result that was saved with it. Errors name `path`.
ConvertedTable read_workbook(const std::string& path, const MemberOpener& open,
                             const std::string& sheet);

}  // namespace surefit

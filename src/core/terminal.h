#pragma once

// Text on its way to a person. Names come from files, so any of it may hold a terminal's commands.

#include <cstdio>
#include <string>
#include <string_view>

namespace surefit {

/// The text as one line of valid UTF-8 that only shows itself. Control characters, line breaks and
/// the marks that reorder a line become JSON's escapes, and a byte that is no character "\xff".
/// Escaping the result again changes nothing.
std::string escape_controls(std::string_view text);
/// The same for each line of a table, whose cells must have been escaped already.
std::string escape_lines(std::string_view text);

/// Writes and flushes the text as it is. Returns 0, or errno: a closed pipe raises no SIGPIPE.
int write_stream(std::FILE* stream, std::string_view text);
/// Writes one escaped line to standard error, if that can be written.
void print_note(std::string_view line);

}  // namespace surefit

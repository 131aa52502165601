#pragma once

// This process: its identity, its environment and its standard streams.

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>

namespace surefit::os {

std::int64_t process_id();
/// Has `handler` called in the child of every later fork, where only the forking thread survives.
void call_in_forked_child(void (*handler)());

std::map<std::string, std::string> environment();
/// Neither may be called while another thread reads the environment.
void set_variable(const char* name, const char* value);
void set_variable_if_unset(const char* name, const char* value);

bool is_terminal(std::FILE* stream);
/// The width of the terminal in characters, or 0 if it is not known.
int terminal_columns(std::FILE* stream);
/// Fills the place of each closed standard stream, so that no file that is opened later gets that
/// stream's text. Writes to the stream still fail.
void occupy_closed_streams();

}  // namespace surefit::os

// The scale of the inputs in a .keras file. Whatever is read must be written, and read again.
// Seeds: tests/guards/files/*.json

#include "io/input_summary.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  parse_input_summary(input_summary_json(parse_input_summary(bytes, "inputs")), "written");
}

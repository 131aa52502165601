// Tables: character sets, layout, CSV, numbers, and the choice and encoding of columns.
// Seeds: tests/tables/files/*.csv

#include <cstdlib>

#include "data/table/open.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  // The size picks the options, so that any table is a seed as it is.
  const std::size_t choice = bytes.size();
  ReadRequest request{
      .path = write_file("table.csv", bytes),
      .options = {.standardize = choice % 3 == 0,
                  .on_bad_sample = static_cast<OnBadSample>(choice % 4),
                  .text = {choice % 5 == 0 ? TextForm::Ids : TextForm::MultiHot, 8, 4},
                  .table = {.skip_lines = choice % 11 == 0, .quotes = choice % 7 != 0},
                  .features = {.most_one_hot = choice % 13 < 4 ? 2 : 0}}};
  const OpenedReader learnt = open_table(request);
  read_samples(learnt);

  request.encoding = learnt.encoding;
  const OpenedReader again = open_table(request);
  if (again.reader->types() != learnt.reader->types()) std::abort();
  read_samples(again);

  request.path = write_file("other.csv", bytes.substr(bytes.size() / 2));
  request.labelled = false;
  read_samples(open_table(request));
}

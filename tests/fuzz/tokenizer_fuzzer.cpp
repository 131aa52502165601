// Splitting text into tokens, which must be short and valid whatever the text is.
// Seeds: tests/tables/files/*

#include <utf8proc.h>

#include <cstdlib>

#include "data/text/tokenizer.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  Tokenizer().for_each(bytes, [](std::string_view token) {
    if (token.size() > Tokenizer::kMaxTokenBytes) std::abort();
    while (!token.empty()) {
      utf8proc_int32_t character = 0;
      const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(token.data()),
                                         std::ssize(token), &character);
      if (size <= 0 || character <= ' ' || (character >= 'A' && character <= 'Z')) std::abort();
      token.remove_prefix(size);
    }
  });
  composed(bytes);
  simplified(bytes);
}

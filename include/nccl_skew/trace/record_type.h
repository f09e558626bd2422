// How a kind of record is declared. docs/reference/trace-format.md describes the bytes.
//
// NCCL_SKEW_FIELDS lists a record's members, for the encoder, the decoder and `dump`. Its order is the format:
// add members at the end only. Old readers skip what follows the members they know, and new readers keep the
// default of a member that an old writer left out. The same holds for a list's items. When a type of item first gains
// a member, `kFieldsInVersion1` says how many it had, since that version gives items no length.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nccl_skew/fields.h"
#include "nccl_skew/time.h"
#include "nccl_skew/vocabulary.h"

namespace nccl_skew::trace {

// Records are kept in separate chunks by section, so that identities and clock evidence can be read alone.
enum class Section : std::uint16_t { kIdentity = 1, kClocks = 2, kOperations = 3 };

struct RecordType {
  std::uint32_t code;
  const char* name;
  Section section;
};

// A list of record types. Lists are joined with +.
template <class... Types>
struct Kinds {
  template <template <class...> class Holder>
  using In = Holder<Types...>;

  template <class... More>
  Kinds<Types..., More...> operator+(Kinds<More...>) const;
};

}  // namespace nccl_skew::trace

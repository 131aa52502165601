#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "doctor/snapshot.h"

namespace surefit::doctor {

constexpr int kSnapshotVersion = 1;
constexpr const char* kSnapshotVersionKey = "surefit_snapshot";
constexpr std::size_t kMaxSnapshotBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxSnapshotItems = 1024;  ///< In one list or object.
constexpr std::size_t kMaxFactBytes = 16384;     ///< In one text, which is cut there.

/// Reads a snapshot, or an object that has one as its "facts". An unknown name, or a value of the
/// wrong type, is left out and listed in `Snapshot::ignored`. `name` is for errors.
Snapshot parse_snapshot(std::string_view json, const std::string& name);
Snapshot read_snapshot(const std::string& path);

std::string snapshot_json(Snapshot snapshot);

/// What a shared snapshot must not show.
struct Identity {
  Words users;
  Words hosts;
  Words homes;
};
Identity own_identity();
/// Also removes what may be anyone's name or secret: see doctor/redaction.h.
Snapshot anonymous(Snapshot snapshot, const Identity& identity);

}  // namespace surefit::doctor

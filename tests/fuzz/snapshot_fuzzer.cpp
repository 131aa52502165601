// The doctor's snapshots: reading one, diagnosing it, and saving it again.
// Seeds: tests/doctor/*.json

#include "doctor/diagnose.h"
#include "doctor/snapshot_file.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  const doctor::Snapshot snapshot = doctor::read_snapshot(write_file("snapshot.json", bytes));
  doctor::summarize(snapshot);
  doctor::diagnose(snapshot);
  doctor::snapshot_json(doctor::anonymous(snapshot, {{"user"}, {"host"}, {"/root"}}));
}

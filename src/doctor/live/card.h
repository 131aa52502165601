#pragma once

namespace surefit::doctor {

/// The work of a Child: checks and measures one GPU, and reports a snapshot with its LiveResult.
/// If it is Surefit that cannot run here, it reports a failed probe, which says nothing of the
/// card.
void test_card(int index);

}  // namespace surefit::doctor

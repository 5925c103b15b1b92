// The kernels that choose among rows, and change none.
#pragma once

#include "core/variation/kernels.h"

namespace evox_ops::cpu {

void tournament(const TournamentCall& call);
void contest(const ContestCall& call);
bool take_rows(const TakeCall& call);

}  // namespace evox_ops::cpu

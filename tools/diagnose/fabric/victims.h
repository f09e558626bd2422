// Which port's trouble each slow link suffers from.
#pragma once

#include "trouble.h"

namespace nccl_skew {

struct Case {
  const Trouble* trouble = nullptr;
  std::vector<const Scene::Flow*> victims;     // whose data may cross the port
  std::vector<const Scene::Flow*> bystanders;  // whose acknowledgements may
  bool timed = false;                          // one of them was sound while the port was
  bool alone = false;                          // for one of them, no other port is as good an explanation
};

std::vector<Case> find_victims(const Scene& scene, const std::vector<Trouble>& troubles, const Report& report);

}  // namespace nccl_skew

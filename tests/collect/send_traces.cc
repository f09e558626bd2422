// send-traces HOST:PORT DIR [running] streams a folder's traces through the plugin's own uplink. With `running` it
// leaves out each one's last chunk, so that the job seems to go on. It exits with 1 if not all were stored in time.
#include <cstdio>
#include <cstdlib>

#include "chunks.h"
#include "nccl_skew/wire/keys.h"
#include "output/uplink.h"

int main(int argc, char** argv) {
  using namespace nccl_skew;
  if (argc < 3) return 2;
  std::vector<plugin::Uplink*> uplinks;
  for (const auto& path : live::traces_under(argv[2])) {
    std::vector<std::string> chunks = live::chunks_in(path);
    if (argc > 3) chunks.pop_back();
    uplinks.push_back(new plugin::Uplink({wire::Address::parse(argv[1]), wire::given_key()},
                                         trace::parse_header(chunks.front()).stream));
    uplinks.back()->start();
    for (const std::string& chunk : chunks)
      uplinks.back()->offer(trace::parse_header(chunk).section, std::make_shared<const std::string>(chunk));
  }
  const RawTime deadline = raw_now() + 100 * kSecond;
  const bool stored = std::all_of(uplinks.begin(), uplinks.end(), [&](auto* up) { return up->await_stored(deadline); });
  std::_Exit(stored ? 0 : 1);  // the uplinks' threads never end
}

#include "messages.h"

namespace nccl_skew::collect {
namespace {

void put(std::string& out, auto... numbers) { ((out += wire::encode_number(numbers)), ...); }

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool ended() const { return rest_.empty(); }
  std::uint64_t number(std::uint64_t most = UINT64_MAX) {
    const std::uint64_t value = wire::decode_number(bytes(sizeof value));
    if (value > most) throw wire::WireError("a collector's message is beyond its limits");
    return value;
  }
  std::string_view bytes(std::size_t size) {
    if (size > rest_.size()) throw wire::WireError("a collector's message is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

 private:
  std::string_view rest_;
};

void check_chunk(const Arrival& arrival) {
  try {
    const trace::ChunkHeader header = trace::verify(arrival.chunk);
    if (header.stream != arrival.stream) throw trace::FormatError("it belongs to another stream");
  } catch (const trace::FormatError& error) {
    throw wire::WireError(std::string("it lent a bad chunk: ") + error.what());
  }
}

}  // namespace

std::uint64_t random_number() {
  const wire::Secret random = wire::random_secret();
  return wire::decode_number({reinterpret_cast<const char*>(random.data()), sizeof(std::uint64_t)}) | 1;
}

std::string encode(const Request& request) {
  const auto limited = [](const auto& items) { return at_most(items, Request::kMostItems); };
  const std::string name = request.borrower.name.substr(0, Request::kLongestName);
  std::string out(kPeerQuestion);
  put(out, request.borrower.number, request.loan, request.first, name.size());
  out += name;
  put(out, limited(request.claims).size());
  for (const Claim& claim : limited(request.claims))
    put(out, claim.communicator, claim.seniority.first, claim.seniority.second);
  put(out, limited(request.moves).size());
  for (const auto& [stream, move] : limited(request.moves)) out += wire::encode_number(stream) + move.encode();
  return out;
}

Request decode_request(std::string_view question) {
  Cursor in(question);
  in.bytes(kPeerQuestion.size());
  Request request{{in.number()}, in.number(), in.number(1) == 1};
  request.borrower.name = in.bytes(in.number(Request::kLongestName));
  for (auto count = in.number(Request::kMostItems); count > 0; --count)
    request.claims.push_back({in.number(), {in.number(), in.number()}});
  for (auto count = in.number(Request::kMostItems); count > 0; --count) {
    const std::uint64_t stream = in.number();
    request.moves.emplace_back(stream, wire::Move::decode(in.bytes(sizeof stream)));
  }
  if (request.loan == 0 || !in.ended()) throw wire::WireError("a collector's question is malformed");
  return request;
}

void append(const Arrival& arrival, std::string& answer) {
  put(answer, arrival.kind, arrival.stream, arrival.chunk.size());
  answer += arrival.chunk;
}

std::vector<Arrival> decode_arrivals(std::string_view answer) {
  std::vector<Arrival> arrivals;
  for (Cursor in(answer); !in.ended();) {
    arrivals.push_back(
        {static_cast<Arrival::Kind>(in.number(Arrival::kRecalled)), in.number(), std::string(in.bytes(in.number()))});
    if (arrivals.back().kind == Arrival::kChunk) check_chunk(arrivals.back());
  }
  return arrivals;
}

}  // namespace nccl_skew::collect

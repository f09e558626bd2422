#include "entry.h"

#include <simdjson.h>
#include <sodium.h>

#include <sstream>

#include "text/format.h"
#include "text/json_writer.h"
#include "util/error.h"

namespace nccl_skew::timesync {

namespace {

constexpr std::size_t kSignatureDigits = 2 * std::size_t{crypto_sign_BYTES};

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::string hex_of(std::span<const unsigned char> bytes) {
  std::string text(2 * bytes.size(), '0');
  sodium_bin2hex(text.data(), text.size() + 1, bytes.data(), bytes.size());
  return text;
}

bool read_hex(std::string_view text, std::span<unsigned char> bytes) {
  return text.size() == 2 * bytes.size() &&
         sodium_hex2bin(bytes.data(), bytes.size(), text.data(), text.size(), nullptr, nullptr, nullptr) == 0 &&
         hex_of(bytes) == text;
}

void read_field(simdjson::dom::element value, std::string& text) { text = std::string_view(value); }
void read_field(simdjson::dom::element value, Reading::Number& number) {
  constexpr std::int64_t kMost = std::int64_t{1} << 62;
  number = value.is_null() ? std::nullopt : std::optional(std::clamp(std::int64_t(value), -kMost, kMost));
}

Entry entry_in(simdjson::dom::object json) {
  constexpr std::size_t kMostReadings = 64;
  if (const std::int64_t version = json["version"]; version != kRecordVersion)
    throw Error("it has format {}; upgrade nccl-skew", version);
  Entry entry{std::string(json["host"]),
              {json["chain"], json["number"]},
              std::string(json["previous"]),
              std::string(json["key"]),
              json["kept_from"],
              json["closed"]};
  Reading reading;
  for (const simdjson::dom::object changes : json["readings"].get_array()) {
    const auto read = [&](std::string_view name, auto& field) {
      if (const auto value = changes[name]; value.error() == simdjson::SUCCESS) read_field(value.value_unsafe(), field);
    };
    for_each_named_field(read, reading);
    if (entry.readings.size() < kMostReadings) entry.readings.push_back(reading);
  }
  constexpr std::int64_t kLargest = 999'999'999'999;
  if (entry.readings.empty() || std::min(entry.place.chain, entry.place.number) < 0 ||
      std::max(entry.place.chain, entry.place.number) > kLargest)
    throw Error("it is no entry");
  return entry;
}

}  // namespace

SigningKey::SigningKey(std::string_view secret) {
  if (sodium_init() < 0) throw Error("libsodium cannot start");
  std::array<unsigned char, crypto_sign_SEEDBYTES> seed{};
  std::array<unsigned char, crypto_sign_PUBLICKEYBYTES> key{};
  crypto_generichash(seed.data(), seed.size(), bytes_of(secret), secret.size(), nullptr, 0);
  crypto_sign_seed_keypair(key.data(), secret_.data(), seed.data());
  public_ = hex_of(key);
}

std::string SigningKey::sign(std::string_view text) const {
  std::array<unsigned char, crypto_sign_BYTES> signature{};
  crypto_sign_detached(signature.data(), nullptr, bytes_of(text), text.size(), secret_.data());
  return hex_of(signature);
}

bool is_signed(std::string_view text, std::string_view signature, std::string_view public_key) {
  std::array<unsigned char, crypto_sign_BYTES> signed_as{};
  std::array<unsigned char, crypto_sign_PUBLICKEYBYTES> key{};
  return read_hex(signature, signed_as) && read_hex(public_key, key) &&
         crypto_sign_verify_detached(signed_as.data(), bytes_of(text), text.size(), key.data()) == 0;
}

std::string hash_of_line(std::string_view line) {
  std::array<unsigned char, crypto_generichash_BYTES> hash{};
  crypto_generichash(hash.data(), hash.size(), bytes_of(line), line.size(), nullptr, 0);
  return hex_of(hash);
}

// A reading has only what differs from the one before it in the entry.
std::string write_entry(const Entry& entry, const SigningKey& key) {
  std::ostringstream out;
  {
    JsonWriter json(out);
    json.object([&] {
      json.field("version", kRecordVersion);
      json.field("host", entry.host);
      json.field("chain", entry.place.chain);
      json.field("number", entry.place.number);
      json.field("previous", entry.previous);
      json.field("key", key.public_key());
      json.field("kept_from", entry.kept_from);
      json.field("closed", entry.closed);
      const auto write_change = [&](std::string_view name, const auto& now, const auto& then) {
        if (now != then) json.field(name, now);
      };
      Reading before;
      json.objects("readings", entry.readings, [&](const Reading& reading) {
        for_each_named_field(write_change, reading, before);
        before = reading;
      });
    });
  }
  return key.sign(out.str()) + " " + out.str();
}

Entry read_entry(std::string_view line) {
  if (line.size() <= kSignatureDigits || line[kSignatureDigits] != ' ') throw Error("it is no entry");
  const std::string_view text = line.substr(kSignatureDigits + 1);
  try {
    simdjson::dom::parser parser;
    Entry entry = entry_in(parser.parse(text.data(), text.size()));
    if (!is_signed(text, line.substr(0, kSignatureDigits), entry.key)) throw Error("its signature does not match");
    return entry;
  } catch (const simdjson::simdjson_error&) {
    throw Error("it is no entry");
  }
}

}  // namespace nccl_skew::timesync

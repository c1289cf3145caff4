#include <nghttp2/nghttp2.h>

#include "server/http/fields.hpp"
#include "server/protocol/http2/field_encoder.hpp"
#include "server/protocol/http3/frames.hpp"
#include "server/protocol/http3/qpack.hpp"
#include "tests/unit/support.hpp"

namespace baton::protocol {
namespace {

using FieldList = std::vector<std::pair<std::string, std::string>>;

/// Few names and values, so that many come again, in sizes on both sides of every prefix.
FieldList random_fields(test::Random& random) {
  constexpr std::array names{
      "date", "etag", "vary", "set-cookie", "x-a", "x-content-type-options", "www-authenticate"};
  constexpr std::array<std::size_t, 6> sizes{0, 1, 20, 127, 700, 3000};
  FieldList fields{{":status", random.below(2) == 0 ? "200" : "404"}};
  for (std::size_t count = random.below(9); count > 0; --count) {
    fields.emplace_back(names.at(random.below(names.size())),
                        std::string(sizes.at(random.below(sizes.size())),
                                    static_cast<char>('a' + random.below(3))));
  }
  return fields;
}

std::string packed(const FieldList& fields) {
  std::string bytes;
  for (const auto& [name, value] : std::span(fields).subspan(1))
    http::append_field(bytes, http::FieldFormat::packed, name, value);
  return bytes;
}

FieldList inflate_block(nghttp2_hd_inflater* inflater, std::string_view block) {
  FieldList fields;
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field{};
    const ssize_t size = nghttp2_hd_inflate_hd2(inflater, &field, &flags,
                                                reinterpret_cast<const std::uint8_t*>(block.data()),
                                                block.size(), 1);
    REQUIRE(size >= 0);
    block.remove_prefix(static_cast<std::size_t>(size));
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) continue;
    fields.emplace_back(std::string(field.name, field.name + field.namelen),
                        std::string(field.value, field.value + field.valuelen));
  }
  nghttp2_hd_inflate_end_headers(inflater);
  return fields;
}

TEST_CASE("nghttp2 reads every block as it was meant, whatever becomes of its table's size") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    test::Random random(seed);
    nghttp2_hd_inflater* inflater = nullptr;
    REQUIRE(nghttp2_hd_inflate_new(&inflater) == 0);
    const std::unique_ptr<nghttp2_hd_inflater, decltype(&nghttp2_hd_inflate_del)> owner(
        inflater, nghttp2_hd_inflate_del);
    http2::FieldEncoder encoder;
    for (int reply = 0; reply < 200; ++reply) {
      while (random.below(30) == 0) {
        const std::uint32_t size = std::array{0U, 100U, 1500U, 4096U, 65536U}.at(random.below(5));
        REQUIRE(nghttp2_hd_inflate_change_table_size(inflater, size) == 0);
        encoder.limit_table(size);
      }
      const FieldList fields = random_fields(random);
      std::string block;
      encoder.encode(std::stoi(fields.front().second), packed(fields), block);
      REQUIRE((inflate_block(inflater, block) == fields));
    }
  }
}

TEST_CASE("a field that comes again takes one byte, unless it is a cookie") {
  http2::FieldEncoder encoder;
  const auto size_of = [&](const std::string& name) {
    std::string block;
    encoder.encode(200, packed({{}, {name, "0123456789"}}), block);
    return block.size() - 1;
  };
  CHECK(size_of("date") == 12);
  CHECK(size_of("date") == 1);
  CHECK(size_of("set-cookie") == 13);
  CHECK(size_of("set-cookie") == 13);
}

TEST_CASE("nghttp3 reads every section as it was meant") {
  test::Random random(1);
  http3::FieldDecoder decoder;
  for (int reply = 0; reply < 500; ++reply) {
    FieldList fields = random_fields(random);
    fields.insert(fields.end(),
                  {{"accept-ranges", "bytes"},
                   {"x-content-type-options", "nosniff"},
                   {"cache-control", "no-cache"},
                   {"content-type", "text/html; charset=utf-8"},
                   {"content-encoding", "br"},
                   {"content-length", "0"},
                   {"access-control-allow-origin", "*"},
                   {"last-modified", "a"},
                   {"location", "a"},
                   {"link", "a"},
                   {"content-security-policy", "a"},
                   {"strict-transport-security", "max-age=31536000; includesubdomains"}});
    std::string section;
    http3::encode_fields(std::stoi(fields.front().second), packed(fields), section);
    FieldList decoded;
    REQUIRE(decoder.decode(section, [&](std::string_view name, std::string_view value) {
      decoded.emplace_back(name, value);
    }));
    REQUIRE((decoded == fields));
  }
}

TEST_CASE("frames of HTTP/3 are the same however their bytes are cut") {
  using http3::FrameType;
  test::Random random(2);
  for (int round = 0; round < 300; ++round) {
    std::string bytes;
    std::string expected;
    for (std::size_t count = 1 + random.below(5); count > 0; --count) {
      const FrameType type =
          std::array{FrameType::data, FrameType::headers, FrameType::priority_update}.at(
              random.below(3));
      const std::string payload(random.below(3) * random.below(100),
                                static_cast<char>('a' + count));
      bytes += http3::frame_header(type, payload.size()) + payload;
      expected += type == FrameType::data ? payload : '<' + payload + '>';
    }
    http3::FrameReader reader;
    std::string read;
    for (std::string_view rest = bytes; !rest.empty();) {
      std::string_view part = rest.substr(0, 1 + random.below(40));
      rest.remove_prefix(part.size());
      while (const auto frame = reader.next(part, 1000)) {
        read += frame->type == FrameType::data ? std::string(frame->payload)
                                               : '<' + std::string(frame->payload) + '>';
      }
    }
    REQUIRE(read == expected);
    REQUIRE(reader.is_between_frames());
  }
}

}  // namespace
}  // namespace baton::protocol

#include <algorithm>
#include <array>

#include "config/media_types.hpp"

#include "config/system_media_types.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

// These win over the system's table: the types that the web depends on, and those that it lacks.
// Both tables are compiled in, so replicas agree whatever /etc/mime.types each machine has.
// An entry that starts with a slash is the whole name of a file, in just that case.
constexpr std::string_view built_in = R"(text/html html htm shtml
text/css css
text/javascript js mjs cjs
text/plain txt text log conf ini asc rst py c h cpp hpp rs go java sh diff patch
text/plain md5 sha1 sha256 sha512 md5sum sha1sum sha256sum sha512sum
text/plain /MD5SUMS /SHA1SUMS /SHA256SUMS /SHA512SUMS /B2SUMS /CHECKSUMS /Release /InRelease
text/plain /LICENSE /LICENCE /COPYING /COPYRIGHT /NOTICE /AUTHORS /README /INSTALL /VERSION
text/plain /CHANGELOG /ChangeLog /CHANGES /NEWS /TODO /Makefile /Dockerfile
text/markdown md markdown
text/csv csv
text/tab-separated-values tsv
text/calendar ics
text/vcard vcf
text/vtt vtt
application/json json map har /apple-app-site-association
application/jsonl jsonl
application/x-ndjson ndjson
application/x-ipynb+json ipynb
application/gpx+xml gpx
application/ld+json jsonld
application/geo+json geojson
application/manifest+json webmanifest
application/xml xml xsd
application/xslt+xml xsl xslt
application/xhtml+xml xhtml
application/atom+xml atom
application/rss+xml rss
application/yaml yaml yml
application/toml toml
application/wasm wasm
application/pdf pdf
application/rtf rtf
application/postscript ps eps
application/epub+zip epub
application/zip zip
application/gzip gz tgz
application/zstd zst
application/x-xz xz
application/x-bzip2 bz2
application/x-tar tar
application/x-7z-compressed 7z
application/vnd.rar rar
application/java-archive jar war ear
application/vnd.debian.binary-package deb
application/x-rpm rpm
application/vnd.android.package-archive apk
application/x-iso9660-image iso
application/x-apple-diskimage dmg
application/x-bittorrent torrent
application/pgp-signature sig
application/pkix-cert cer
application/pkix-crl crl
application/x-x509-ca-cert crt der
application/msword doc
application/vnd.ms-excel xls
application/vnd.ms-powerpoint ppt
application/vnd.openxmlformats-officedocument.wordprocessingml.document docx
application/vnd.openxmlformats-officedocument.spreadsheetml.sheet xlsx
application/vnd.openxmlformats-officedocument.presentationml.presentation pptx
application/vnd.oasis.opendocument.text odt
application/vnd.oasis.opendocument.spreadsheet ods
application/vnd.oasis.opendocument.presentation odp
application/vnd.apple.mpegurl m3u8
application/dash+xml mpd
application/vnd.ms-fontobject eot
image/png png
image/apng apng
image/jpeg jpg jpeg
image/gif gif
image/webp webp
image/avif avif
image/jxl jxl
image/heic heic
image/svg+xml svg svgz
image/vnd.microsoft.icon ico
image/bmp bmp
image/tiff tif tiff
font/woff woff
font/woff2 woff2
font/ttf ttf
font/otf otf
audio/mpeg mp3
audio/mp4 m4a
audio/aac aac
audio/ogg ogg oga opus
audio/flac flac
audio/wav wav
audio/webm weba
audio/midi mid midi kar
audio/mpegurl m3u
video/mp4 mp4 m4v
video/iso.segment m4s
video/webm webm
video/ogg ogv
video/quicktime mov
video/matroska mkv
video/mpeg mpg mpeg
video/mp2t ts
video/x-msvideo avi
video/3gpp 3gp 3gpp
video/x-ms-asf asf asx
application/x-cocoa cco
application/x-java-archive-diff jardiff
application/x-makeself run
application/x-pilot prc
application/x-sea sea
model/vnd.usdz+zip usdz
model/gltf+json gltf
model/gltf-binary glb)";

std::string_view take_word(std::string_view& line) {
  line = trim(line);
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(word.size());
  return word;
}

}  // namespace

MediaTypes::MediaTypes() {
  add_table(system_media_types);
  add_table(built_in);
}

void MediaTypes::add_table(std::string_view lines) {
  while (!lines.empty()) {
    std::string_view line = trim(take_line(lines));
    const std::string_view type = take_word(line);
    while (!line.empty()) add(take_word(line), type);
  }
}

void MediaTypes::add(std::string_view extension, std::string_view type) {
  const bool needs_charset = type.starts_with("text/") && !contains(type, ';');
  const std::string key =
      extension.starts_with('/') ? std::string(extension) : lower_case(extension);
  types_[key] = std::string(type) + (needs_charset ? "; charset=utf-8" : "");
}

const std::string& MediaTypes::of(std::string_view path) const {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const std::string* type = find(name);
  // Mirroring tools keep the query in the name, as in "app.js?ver=1".
  if (type == nullptr && contains(name, '?')) type = find(name.substr(0, name.find('?')));
  return type != nullptr ? *type : unknown_;
}

const std::string* MediaTypes::find(std::string_view name) const {
  const std::size_t dot = name.rfind('.');
  const auto found =
      types_.find(dot == name.npos ? "/" + std::string(name) : lower_case(name.substr(dot + 1)));
  return found != types_.end() ? &found->second : nullptr;
}

bool is_compressible(std::string_view media_type) {
  constexpr auto others = std::to_array<std::string_view>({"application/json",
                                                           "application/xml",
                                                           "application/javascript",
                                                           "application/wasm",
                                                           "application/yaml",
                                                           "application/toml",
                                                           "application/rtf",
                                                           "application/postscript",
                                                           "application/x-ndjson",
                                                           "application/jsonl",
                                                           "application/sql",
                                                           "application/x-sh",
                                                           "audio/mpegurl",
                                                           "application/vnd.apple.mpegurl",
                                                           "application/vnd.ms-fontobject",
                                                           "font/ttf",
                                                           "font/otf",
                                                           "image/bmp",
                                                           "image/vnd.microsoft.icon",
                                                           "image/x-icon"});
  const std::string_view type = trim(take_until(media_type, ';'));
  return type.starts_with("text/") || type.ends_with("+xml") || type.ends_with("+json") ||
         std::find(others.begin(), others.end(), type) != others.end();
}

bool is_svgz(std::string_view path, std::string_view media_type) {
  return media_type == "image/svg+xml" &&
         equals_ignoring_case(path.substr(path.rfind('.') + 1), "svgz");
}

}  // namespace baton::config

#include "server/http/media_types.hpp"

#include "core/text.hpp"

namespace baton::http {
namespace {

// Built in, so that replicas agree whatever /etc/mime.types each machine has.
constexpr std::string_view built_in = R"(text/html html htm shtml
text/css css
text/javascript js mjs cjs
text/plain txt text log conf ini asc rst py c h cpp hpp rs go java sh diff patch
text/markdown md markdown
text/csv csv
text/tab-separated-values tsv
text/calendar ics
text/vcard vcf
text/vtt vtt
application/json json map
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
application/java-archive jar war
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
image/svg+xml svg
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
audio/midi mid midi
video/mp4 mp4 m4v
video/iso.segment m4s
video/webm webm
video/ogg ogv
video/quicktime mov
video/matroska mkv
video/mpeg mpg mpeg
video/mp2t ts
video/x-msvideo avi
model/gltf+json gltf
model/gltf-binary glb)";

}  // namespace

MediaTypes::MediaTypes() {
  for (std::string_view lines = built_in; !lines.empty();) {
    std::string_view line = take_until(lines, '\n');
    const std::string_view type = take_until(line, ' ');
    while (!line.empty()) add(take_until(line, ' '), type);
  }
}

void MediaTypes::add(std::string_view extension, std::string_view type) {
  const bool needs_charset = type.starts_with("text/") && !contains(type, ';');
  types_[lower_case(extension)] = std::string(type) + (needs_charset ? "; charset=utf-8" : "");
}

const std::string& MediaTypes::of(std::string_view path) const {
  const std::size_t dot = path.find_last_of("./");
  if (dot == std::string_view::npos || path[dot] == '/') return unknown_;
  const auto found = types_.find(lower_case(path.substr(dot + 1)));
  return found == types_.end() ? unknown_ : found->second;
}

}  // namespace baton::http

llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  # Debian 12 ships llhttp only as sources. Without strict mode, 8.1 allows request smuggling.
  llhttp_sources = '/usr/share/llhttp'
  if not import('fs').is_dir(llhttp_sources)
    error('llhttp is missing: install libllhttp-dev or, on Debian 12, node-llhttp')
  endif
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_headers,
    link_with: static_library('llhttp',
      llhttp_sources / 'api.c',
      llhttp_sources / 'http.c',
      llhttp_sources / 'llhttp.c',
      c_args: ['-DLLHTTP_STRICT_MODE=1', '-w'],
      include_directories: llhttp_headers,
    ),
  )
endif

configure_file(
  input: 'version.hpp.in',
  output: 'version.hpp',
  configuration: {
    'version': meson.project_version(),
    'installed_config': config_folder / 'baton.toml',
  },
)

media_type_lines = []
foreach line : import('fs').read(get_option('mime_types')).split('\n')
  words = line.split()
  if words.length() > 1 and not words[0].startswith('#')
    media_type_lines += ' '.join(words)
  endif
endforeach
configure_file(
  input: 'http/system_media_types.hpp.in',
  output: 'system_media_types.hpp',
  configuration: {'table': '\n'.join(media_type_lines)},
)

server_deps = []
foreach name : [
  'apr-util-1', 'libbrotlidec', 'libbrotlienc', 'libdeflate', 'libnghttp2', 'libseccomp',
  'libsystemd', 'libzstd', 'openssl', 'zlib',
]
  server_deps += dependency(name, include_type: 'system')
endforeach

server_library = static_library('server',
  'access/client_address.cpp',
  'access/passwords.cpp',
  'access/rate_table.cpp',
  'command_line.cpp',
  'explain.cpp',
  'files/body_reader.cpp',
  'files/change_queue.cpp',
  'files/compress.cpp',
  'files/digest.cpp',
  'files/encoder.cpp',
  'files/error.cpp',
  'files/file_cache.cpp',
  'files/file_facts.cpp',
  'files/freshness.cpp',
  'files/linux_file_system.cpp',
  'files/lister.cpp',
  'files/loader.cpp',
  'files/mounts.cpp',
  'files/open_files.cpp',
  'files/openat2.cpp',
  'files/pause.cpp',
  'files/policy.cpp',
  'files/secrets.cpp',
  'files/spelling.cpp',
  'files/store.cpp',
  'files/watch_tree.cpp',
  'http/access_check.cpp',
  'http/coding.cpp',
  'http/conditions.cpp',
  'http/configured_fields.cpp',
  'http/date.cpp',
  'http/fields.cpp',
  'http/file.cpp',
  'http/file_reply.cpp',
  'http/file_resolver.cpp',
  'http/glob_set.cpp',
  'http/listing.cpp',
  'http/listing_page.cpp',
  'http/locations.cpp',
  'http/media_types.cpp',
  'http/ranges.cpp',
  'http/reply_writer.cpp',
  'http/request.cpp',
  'http/responder.cpp',
  'http/response.cpp',
  'http/route_warnings.cpp',
  'http/router.cpp',
  'http/rule_file_cache.cpp',
  'http/rule_files.cpp',
  'http/rule_pattern.cpp',
  'http/rules.cpp',
  'http/site.cpp',
  'http/target.cpp',
  'ipc/configuration.cpp',
  'ipc/credential.cpp',
  'ipc/handover.cpp',
  'ipc/messages.cpp',
  'ipc/stats.cpp',
  'master/changes.cpp',
  'master/checks.cpp',
  'master/child.cpp',
  'master/control.cpp',
  'master/credential_watch.cpp',
  'master/credentials.cpp',
  'master/disk_guard.cpp',
  'master/error_log.cpp',
  'master/generation.cpp',
  'master/listeners.cpp',
  'master/loader.cpp',
  'master/log_files.cpp',
  'master/master.cpp',
  'master/metrics.cpp',
  'master/root_watch.cpp',
  'master/saved_state.cpp',
  'master/sockets.cpp',
  'master/status.cpp',
  'master/supervisor.cpp',
  'master/upgrade.cpp',
  'master/worker_pool.cpp',
  'net/acceptor.cpp',
  'net/connection.cpp',
  'net/connections.cpp',
  'net/endpoints.cpp',
  'net/eviction.cpp',
  'net/overload.cpp',
  'net/plain_transport.cpp',
  'net/preface.cpp',
  'net/proxy_header.cpp',
  'net/send_depth.cpp',
  'net/socket.cpp',
  'net/timeouts.cpp',
  'net/tls_transport.cpp',
  'observe/access_log.cpp',
  'observe/close_log.cpp',
  'observe/status_pages.cpp',
  'protocol/body.cpp',
  'protocol/http1/head.cpp',
  'protocol/http1/session.cpp',
  'protocol/http2/field_decoder.cpp',
  'protocol/http2/frames.cpp',
  'protocol/http2/request_head.cpp',
  'protocol/http2/session.cpp',
  'protocol/http2/streams.cpp',
  'protocol/sessions.cpp',
  'tls/certificate.cpp',
  'tls/context.cpp',
  'tls/stream.cpp',
  'tls/ticket_keys.cpp',
  'worker/keyring.cpp',
  'worker/reloader.cpp',
  'worker/sandbox.cpp',
  'worker/service.cpp',
  'worker/snapshot.cpp',
  'worker/worker.cpp',
  implicit_include_directories: false,
  cpp_pch: '../core/pch/common.hpp',
  dependencies: [config, llhttp, server_deps],
)
server = declare_dependency(link_with: server_library, dependencies: config)

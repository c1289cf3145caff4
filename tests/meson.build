if not cpp.has_header('doctest/doctest.h')
  error('doctest is missing: install doctest-dev, or pass -Dtests=false')
endif

fuzz_targets = files('fuzz/forwarding.cpp', 'fuzz/nginx.cpp', 'fuzz/parsers.cpp',
  'fuzz/sessions.cpp')

# In one unit with the tests, doctest's header would be read before it is told to define main.
doctest_main = static_library('doctest_main', 'unit/main.cpp',
  cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  build_by_default: false,
  override_options: ['optimization=0'],
)

unit_tests = executable('unit_tests', fuzz_targets,
  'unit/config/load_test.cpp',
  'unit/core/event_loop_test.cpp',
  'unit/core/output_test.cpp',
  'unit/core/system_test.cpp',
  'unit/core/text_test.cpp',
  'unit/core/thread_pool_test.cpp',
  'unit/deploy/families_test.cpp',
  'unit/files/background_test.cpp',
  'unit/files/cache_test.cpp',
  'unit/files/formats_test.cpp',
  'unit/files/store_test.cpp',
  'unit/files/watch_model_test.cpp',
  'unit/files/watch_test.cpp',
  'unit/http/parsing_test.cpp',
  'unit/http/responder_test.cpp',
  'unit/http/routing_test.cpp',
  'unit/master/acme_schedule_test.cpp',
  'unit/master/memory_plan_test.cpp',
  'unit/master/supervisor_test.cpp',
  'unit/net/connection_test.cpp',
  'unit/net/eviction_test.cpp',
  'unit/net/hot_bodies_test.cpp',
  'unit/net/timeouts_test.cpp',
  'unit/nginx/match_test.cpp',
  'unit/properties_test.cpp',
  'unit/protocol/fields_test.cpp',
  'unit/protocol/http1_test.cpp',
  'unit/protocol/http2_test.cpp',
  'unit/tls/provider_test.cpp',
  'unit/worker/fast_path_test.cpp',
  'unit/worker/limits_test.cpp',
  'unit/worker/sandbox_test.cpp',
  cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  cpp_pch: '../core/pch/common.hpp',
  dependencies: [deploy, nginx],
  link_whole: doctest_main,
  build_by_default: false,
  override_options: ['optimization=0'],
)
test('unit', unit_tests, timeout: 120)

if get_option('b_sanitize') == 'thread'
  executable('thread_tests', 'unit/core/thread_pool_test.cpp',
    'unit/core/output_test.cpp', 'unit/files/background_test.cpp', dependencies: server,
    link_whole: doctest_main)
endif

if get_option('fuzz')
  executable('fuzzer', 'fuzz/main.cpp', 'fuzz/quic.cpp', client_connection, fuzz_targets,
    dependencies: [nginx, client_libraries],
    link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=ngtcp2_crypto_encrypt_cb',
      '-Wl,--wrap=ngtcp2_crypto_hp_mask_cb'],
    override_options: ['unity=off'],
  )
endif

python = import('python').find_installation('/usr/bin/python3', modules: ['pytest', 'xdist'],
  required: false)
if python.found()
  test('e2e', python,
    args: ['-m', 'pytest', '-q', '-n', '3', meson.current_source_dir() / 'e2e'],
    env: {'BATON': baton.full_path()},
    depends: baton,
    is_parallel: false,
    timeout: 600,
  )
endif

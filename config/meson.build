media_type_lines = []
foreach line : import('fs').read(get_option('mime_types')).split('\n')
  words = line.split()
  if words.length() > 1 and not words[0].startswith('#')
    media_type_lines += ' '.join(words)
  endif
endforeach
configure_file(
  input: 'system_media_types.hpp.in',
  output: 'system_media_types.hpp',
  configuration: {'table': '\n'.join(media_type_lines)},
)

config_library = static_library('config',
  'acme.cpp',
  'config.cpp',
  'diagnostics.cpp',
  'document.cpp',
  'environment.cpp',
  'flags.cpp',
  'glob.cpp',
  'glob_set.cpp',
  'htpasswd.cpp',
  'http_values.cpp',
  'includes.cpp',
  'load.cpp',
  'log_template.cpp',
  'media_types.cpp',
  'proxy.cpp',
  'regex.cpp',
  'routes.cpp',
  'schema.cpp',
  'sites.cpp',
  'table.cpp',
  'values.cpp',
  implicit_include_directories: false,
  cpp_pch: '../core/pch/common.hpp',
  # The shared library: the header-only build aborts on some malformed input.
  dependencies: [
    core,
    dependency('apr-util-1', include_type: 'system'),
    dependency('tomlplusplus', include_type: 'system'),
    dependency('libidn2', include_type: 'system'),
    dependency('nlohmann_json', include_type: 'system'),
    dependency('re2', include_type: 'system'),
  ],
)
config = declare_dependency(link_with: config_library, dependencies: core)

# An example only, so that installing never overwrites the config in use.
install_data('baton.toml', install_dir: get_option('datadir') / 'baton')
install_subdir('example', install_dir: get_option('datadir') / 'baton')

project('baton', 'cpp', 'c',
  version: '0.3.1',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'warning_level=2',
    'b_lto=true',
    'b_pie=true',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-Wshadow',
  '-Wconversion',
  # Designated initialisers leave members at their defaults on purpose.
  '-Wno-missing-field-initializers',
  # GCC 12 reports overlaps inside std::string that cannot happen (bug 105329).
  cpp.get_supported_arguments('-Wno-restrict'),
  language: 'cpp',
)

if get_option('buildtype') == 'release'
  # The same false reports come under this name when GCC 12 optimises at link time.
  add_project_link_arguments(
    cpp.get_supported_arguments('-Wno-stringop-overflow', '-Wno-stringop-overread'),
    language: 'cpp',
  )
  hardening = [
    '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', '-fstack-protector-strong',
    '-fstack-clash-protection', '-fno-plt',
  ]
  add_project_arguments(cpp.get_supported_arguments(hardening), language: ['c', 'cpp'])
  add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'cpp')
  # By default, GCC stops inlining in a program of this size before it gets to a request's path.
  tuning = ['--param=inline-unit-growth=200']
  if get_option('b_pgo') == 'use'
    # What tools/train does not reach is optimised as usual, and not for size.
    tuning += ['-fprofile-partial-training', '-Wno-missing-profile']
  endif
  if cpp.get_id() == 'gcc'
    add_project_arguments(tuning, language: ['c', 'cpp'])
  endif
endif

top = include_directories('.')
config_folder = get_option('prefix') / get_option('sysconfdir') / 'baton'
manual_folder = get_option('datadir') / 'doc/baton'

subdir('core')
subdir('config')
subdir('server')
subdir('server/deploy')
subdir('server/nginx')
baton = executable('baton', 'server/main.cpp', dependencies: [deploy, nginx], install: true)
if get_option('b_pgo') == 'generate'
  executable('baton-training', 'server/main.cpp', 'tools/training/unconfined.cpp',
    dependencies: [deploy, nginx], link_args: '-Wl,--wrap=_exit')
endif
custom_target('schema', output: 'baton.schema.json', command: [baton, '--schema'], capture: true,
  install: true, install_dir: get_option('datadir') / 'baton')
install_data('README.md', 'CHANGELOG.md', install_dir: manual_folder)
install_subdir('docs', install_dir: manual_folder)
install_man('tools/packaging/baton.1')
install_data('tools/packaging/baton.bash', rename: 'baton',
  install_dir: get_option('datadir') / 'bash-completion/completions')

subdir('tools/http3')
if get_option('tests')
  subdir('tests')
endif

core_deps = [
  dependency('spdlog', include_type: 'system'),
  dependency('libxxhash'),
  dependency('threads'),
]

core_library = static_library('core',
  'address.cpp',
  'channel.cpp',
  'content.cpp',
  'event_loop.cpp',
  'fd.cpp',
  'log.cpp',
  'log_writer.cpp',
  'output_queue.cpp',
  'record.cpp',
  'resources.cpp',
  'shared_jobs.cpp',
  'shared_memory.cpp',
  'text.cpp',
  'thread_pool.cpp',
  'timer_queue.cpp',
  'user.cpp',
  include_directories: top,
  implicit_include_directories: false,
  dependencies: core_deps,
)
core = declare_dependency(link_with: core_library, include_directories: top, dependencies: core_deps)

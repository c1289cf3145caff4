# GnuTLS makes this client independent of the server's cryptography. Nothing else links it.
client_libraries = []
foreach name : ['libngtcp2', 'libngtcp2_crypto_gnutls', 'libnghttp3', 'gnutls']
  client_libraries += dependency(name, required: false, disabler: true)
endforeach

# The fuzzer drives the server through the same connection.
client_connection = files('connection.cpp', 'tls_session.cpp', 'udp_socket.cpp')

executable('http3-client', 'bridge.cpp', 'load.cpp', 'main.cpp', client_connection,
  include_directories: top,
  dependencies: client_libraries,
  build_by_default: false,
  override_options: ['unity=off'],
)

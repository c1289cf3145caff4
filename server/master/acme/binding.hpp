#pragma once

#include <string>

#include "config/config.hpp"
#include "server/master/acme/https_client.hpp"

namespace baton::master::acme {

/// Opens an account for `account_key` with external account binding (RFC 8555 §7.3.4), unless the
/// CA has one already. Throws if it cannot.
///
/// lego could do this, but Debian's takes `eab_key` only as an argument, which `ps` shows to all.
void open_bound_account(const HttpsClient& client, const config::Acme& settings,
                        const std::string& account_key, const std::string& eab_key);

}  // namespace baton::master::acme

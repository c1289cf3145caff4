#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"
#include "core/record.hpp"
#include "core/user.hpp"

// Drives the ACME clients, in a process of its own for each order. uacme is the quicker, and takes
// the orders that it can. lego has the DNS providers, and takes the rest.
namespace baton::master::acme {

/// The variable through which a new process learns that it is to order, and finds its Job.
constexpr const char* job_variable = "BATON_ORDER_STATE";

/// What the process writes once the CA has accepted the account. It is lego's own wording, so that
/// the log of an order that release 0.2.0 began reads the same.
constexpr std::string_view account_accepted = "acme: Obtaining ";

struct Job {
  config::Acme settings;
  std::optional<User> user;
  std::string account_key_path;
  std::string host;
  bool by_dns = false;
  std::string home;  // It is made. A success leaves NAME.crt and NAME.key somewhere below it.

  void describe(Record& record);
};

/// Does not return if this process was started for a Job.
void run_if_order();

/// Throws, saying what to install, unless this machine's clients can order what `config` asks for.
/// It contacts nobody.
void check_clients(const config::Config& config);

}  // namespace baton::master::acme

#include "server/worker/reloader.hpp"

#include "core/invariant.hpp"

namespace baton::worker {

using Kind = ipc::Message::Kind;

/// What passes between the loop and the thread.
struct Reloader::Build {
  std::uint64_t change = 0;
  std::string offer;
  std::shared_ptr<CompiledConfig> compiled;
  std::string error;
};

void Reloader::prepare(ipc::MessageReader::Received offer) try {
  discard();
  if (offer.lost_fds) throw std::runtime_error("it has no descriptor free for the listeners");
  SharedMemory site_stats(std::move(offer.fds.at(0)));
  offer.fds.erase(offer.fds.begin());
  prepared_ = {nullptr, std::move(site_stats), std::move(offer.fds)};
  wanted_ = std::make_shared<Build>(Build{offer.message.change, std::move(offer.message.text)});
  if (!pool_.full()) start_build();
} catch (const std::exception& error) {
  answer_({.kind = Kind::cannot_prepare, .text = error.what(), .change = offer.message.change});
}

void Reloader::start_build() {
  const auto work = [build = wanted_] {
    try {
      const std::string offer = std::move(build->offer);
      build->compiled = std::make_shared<CompiledConfig>(Record::read<ipc::Configuration>(offer));
    } catch (const std::exception& error) {
      build->error = error.what();
    }
  };
  pool_.submit(work, [this, build = wanted_] { finish_build(build); });
}

void Reloader::finish_build(const std::shared_ptr<Build>& build) {
  if (build != wanted_) {
    if (wanted_) start_build();
    return;
  }
  wanted_.reset();
  const Kind kind = build->compiled ? Kind::prepared : Kind::cannot_prepare;
  prepared_.value().compiled = std::move(build->compiled);
  constexpr std::size_t max_cause_size = 4096;
  answer_({.kind = kind, .text = build->error.substr(0, max_cause_size), .change = build->change});
}

Reloader::Prepared Reloader::take() {
  invariant(prepared_ && prepared_->compiled, "the master switches only to what was prepared");
  return *std::exchange(prepared_, std::nullopt);
}

void Reloader::discard() {
  wanted_.reset();
  prepared_.reset();
}

}  // namespace baton::worker

#include "server/worker/reloader.hpp"

#include "core/invariant.hpp"

namespace baton::worker {

using Kind = ipc::Message::Kind;

namespace {

struct Compilation {
  std::shared_ptr<CompiledConfig> compiled;  // Null if it has failed.
  std::string error;
};

Compilation compile_offer(const std::string& offer) try {
  return {std::make_shared<CompiledConfig>(Record::read<ipc::Configuration>(offer))};
} catch (const std::exception& error) {
  constexpr std::size_t max_cause_size = 4096;
  return {.error = std::string(error.what()).substr(0, max_cause_size)};
}

}  // namespace

void Reloader::prepare(ipc::MessageReader::Received offer) try {
  discard();
  if (offer.lost_fds) throw std::runtime_error("it has no descriptor free for the listeners");
  SharedMemory site_stats(std::move(offer.fds.at(0)));
  offer.fds.erase(offer.fds.begin());
  prepared_ = {nullptr, std::move(site_stats), std::move(offer.fds)};
  change_ = offer.message.change;
  wait_ = Wait(*this, 0);
  jobs_.run(Key<Compilation>{std::to_string(change_)}, wait_,
            [text = std::move(offer.message.text)] {
              return std::make_shared<Compilation>(compile_offer(text));
            });
} catch (const std::exception& error) {
  answer_({.kind = Kind::cannot_prepare, .text = error.what(), .change = offer.message.change});
}

void Reloader::wake() {
  const auto result = wait_.result(Key<Compilation>{std::to_string(change_)});
  prepared_.value().compiled = result->compiled;
  const Kind kind = result->compiled ? Kind::prepared : Kind::cannot_prepare;
  answer_({.kind = kind, .text = result->error, .change = change_});
}

Reloader::Prepared Reloader::take() {
  invariant(prepared_ && prepared_->compiled, "the master switches only to what was prepared");
  wait_ = {};
  return *std::exchange(prepared_, std::nullopt);
}

void Reloader::discard() {
  wait_ = {};
  prepared_.reset();
}

}  // namespace baton::worker

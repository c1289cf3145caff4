#include "server/deploy/commands.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <thread>
#include <utility>

#include "core/text.hpp"
#include "server/deploy/forms.hpp"
#include "server/deploy/kept_files.hpp"
#include "server/deploy/release_store.hpp"
#include "server/deploy/report.hpp"
#include "server/deploy/source.hpp"

namespace baton::deploy {
namespace {

Release lock_and_open_live(ReleaseStore& store) {
  ::umask(022);  // The workers may run as any user.
  store.lock();
  const std::string folder = store.live_folder();
  return folder.empty() ? Release() : Release::open(folder);
}

std::vector<Marking> remembered_with(std::vector<Marking> markings,
                                     const std::vector<Marking>& given) {
  for (const Marking& marking : given) {
    std::erase_if(markings, [&](const Marking& known) { return known.glob == marking.glob; });
    markings.push_back(marking);
  }
  return markings;
}

/// `--keep-assets 0s` withdraws files once. If it were remembered, each deploy would break open
/// tabs.
bool withdraws(const Options& options) {
  return options.keep_assets == Duration::zero();
}

/// Gives `manifest` the options of the live release, and over them those given now.
void remember_options(Manifest& manifest, const Manifest& live, const Options& options) {
  manifest.markings =
      remembered_with(remembered_with(manifest.markings, live.markings), options.markings);
  manifest.keep = options.keep.value_or(live.keep);
  manifest.keep_assets_seconds =
      options.keep_assets && !withdraws(options)
          ? std::chrono::ceil<std::chrono::seconds>(*options.keep_assets).count()
          : live.keep_assets_seconds;
}

/// Last-Modified has only seconds, and two versions of a file must not share a date.
timespec date_after(std::time_t earlier) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  if (now.tv_sec != earlier) return now;
  std::this_thread::sleep_for(1s - std::chrono::nanoseconds(now.tv_nsec));
  return date_after(earlier);
}

void check_source(const std::string& source, const ReleaseStore& store) {
  if (source != "-" && store.target().starts_with(resolve_links(source) + '/')) {
    throw std::runtime_error(fmt::format("the target is inside the source, {}", source));
  }
}

/// Browsers would go on using the old content for a year.
void refuse_changed_immutables(const Change& change, const std::set<std::string>& written) {
  const Markings markings(change.release.manifest.markings);
  for (const std::string& path : written) {
    if (!change.live.has_file(path) || markings.is_mutable(path)) continue;
    const bool is_restored = change.live.edited.contains(path) &&
                             change.live.stems.at(path) == change.release.stems.at(path);
    if (is_restored) continue;
    std::string_view reason = change.live.manifest.kept.contains(path) ? "an earlier release" : "";
    for (const Immutables* known : {&change.live_immutables, &change.immutables}) {
      if (known->contains(path)) reason = known->at(path);
    }
    if (reason.empty()) continue;
    throw std::runtime_error(fmt::format(
        "{} has changed, but it is immutable (by {}), so browsers would keep the old content. Give "
        "it a new name or, if it is not immutable, pass --mutable with a glob for it",
        path, reason));
  }
}

Change compare(Release release, Release live) {
  const Markings markings(release.manifest.markings);
  Immutables immutables = find_immutables(release, markings);
  // What is marked only now was in the live release too, and open tabs need it.
  const std::vector<Marking> of_both =
      remembered_with(live.manifest.markings, release.manifest.markings);
  Immutables live_immutables = find_immutables(live, Markings(of_both));
  return {std::move(release), std::move(live), std::move(immutables), std::move(live_immutables)};
}

/// Readies a release for those who have visited the live one.
void serve_returning_visitors(Change& change, const Options& options) {
  // The present second has begun already, so it does not count.
  const std::time_t until =
      withdraws(options) ? 0 : std::time(nullptr) + change.release.manifest.keep_assets_seconds + 1;
  change.unguarded = keep_files(change.release, change.live, change.live_immutables, until);
  change.delta_sizes = store_deltas(change.release, Families(change.release, change.immutables),
                                    change.live, Families(change.live, change.live_immutables));
}

/// The switch has been made, so a failure here is only worth a warning.
std::string prune(ReleaseStore& store, std::size_t keep) try {
  store.prune(keep);
  return {};
} catch (const std::exception& error) {
  return report_line(fmt::format("Warning: old releases were not deleted: {}", error.what()));
}

std::string deploy_to(ReleaseStore& store, const Options& options) {
  check_source(options.source, store);
  Release live = lock_and_open_live(store);
  Manifest manifest{.previous = store.live_number()};
  remember_options(manifest, live.manifest, options);
  const std::size_t keep = manifest.keep;
  Intake intake(store.begin_release(), live);
  const std::string warning = read_source(options.source, intake);
  if (!intake.has_files()) throw std::runtime_error("the source has no files");
  if (manifest.previous != 0 && intake.is_same_as_live() &&
      manifest.markings == live.manifest.markings &&
      manifest.keep_assets_seconds == live.manifest.keep_assets_seconds &&
      (!withdraws(options) || live.manifest.kept.empty())) {
    if (std::exchange(live.manifest.keep, keep) != keep) write_manifest(live.folder, live.manifest);
    return report_line(
               fmt::format("Nothing has changed, so release {} stays live.", manifest.previous)) +
           prune(store, keep);
  }

  const std::set<std::uint64_t> numbers = store.numbers();
  std::uint64_t number = numbers.empty() ? 1 : *numbers.rbegin() + 1;
  const bool adopts = store.is_target_a_real_folder();
  if (adopts) manifest.previous = number++;
  const timespec date = date_after(live.manifest.deployed);
  manifest.deployed = date.tv_sec;
  Release release = intake.finish(std::move(manifest), date);
  Change change = compare(std::move(release), std::move(live));
  refuse_changed_immutables(change, intake.written());
  store_forms(change.release, change.immutables, change.live, date);
  serve_returning_visitors(change, options);
  std::string report = describe_deploy(change, intake.written());
  if (!warning.empty()) report += report_line(warning);
  store.add_release(number);
  store.switch_to(number);

  if (adopts) {
    report += report_line(
        fmt::format("The folder that was there is now release {}, at {}. baton never deletes it.",
                    number - 1, store.folder_of(number - 1)));
  }
  return report_line(fmt::format("Release {} is live at {}.", number, store.target())) + report +
         prune(store, keep);
}

std::string roll_back_in(ReleaseStore& store, const Options& options) {
  if (store.live_number() == 0)
    throw std::runtime_error(store.target() + " is not a link to a release");
  Release live = lock_and_open_live(store);
  const std::uint64_t number = live.manifest.previous;
  if (!store.numbers().contains(number)) {
    throw std::runtime_error(
        fmt::format("there is no release from before {}", store.live_number()));
  }
  Release release = Release::open(store.folder_of(number));
  remember_options(release.manifest, live.manifest, options);
  Change change = compare(std::move(release), std::move(live));
  serve_returning_visitors(change, options);
  store.switch_to(number);
  return report_line(fmt::format("Release {} is live again at {}.", number, store.target())) +
         describe_rollback(change);
}

template <class Command>
std::string run_with_advice(Command command, const Options& options) {
  ReleaseStore store(options.target);
  try {
    return command(store, options);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() + store.advice_on(error.what()));
  }
}

}  // namespace

std::string deploy(const Options& options) {
  return run_with_advice(deploy_to, options);
}

std::string roll_back(const Options& options) {
  return run_with_advice(roll_back_in, options);
}

std::string list_releases(const std::string& target) {
  const ReleaseStore store(target);
  const std::uint64_t live = store.live_number();
  std::string text;
  for (const std::uint64_t number : store.numbers()) {
    const Manifest manifest =
        read_manifest(store.folder_of(number)).value_or(Manifest{.is_adopted = true});
    const std::string what = manifest.is_adopted
                                 ? "the folder from before the first deploy"
                                 : fmt::format("{}  {}", format_moment(manifest.deployed),
                                               count_of(manifest.file_count, "file"));
    text += fmt::format("{:>4}  {}{}\n", number, what, number == live ? "  (live)" : "");
  }
  if (text.empty()) throw std::runtime_error("nothing has been deployed to " + store.target());
  return text;
}

}  // namespace baton::deploy

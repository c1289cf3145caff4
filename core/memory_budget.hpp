#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace baton {

/// One account of memory in use, against one limit. Copies refer to the same account, and any
/// thread may use them.
class MemoryBudget {
  struct Account {
    std::atomic<std::size_t> used = 0;
    std::atomic<std::size_t> limit = 0;
  };

 public:
  /// Bytes that count against a budget for as long as this lives. It may outlive the budget.
  class Charge {
   public:
    Charge() = default;
    Charge(Charge&& other) noexcept
        : account_(std::move(other.account_)), size_(std::exchange(other.size_, 0)) {}
    Charge& operator=(Charge&& other) noexcept {
      account_.swap(other.account_);
      std::swap(size_, other.size_);
      return *this;
    }
    ~Charge() { resize(0); }

    std::size_t size() const { return size_; }

    /// Only a charge that a budget made can grow.
    void resize(std::size_t size) {
      if (size != size_) account_->used += size - std::exchange(size_, size);
    }

   private:
    friend class MemoryBudget;

    std::shared_ptr<Account> account_;
    std::size_t size_ = 0;
  };

  explicit MemoryBudget(std::size_t limit) { set_limit(limit); }

  std::size_t used() const { return account_->used; }
  std::size_t limit() const { return account_->limit; }
  void set_limit(std::size_t limit) { account_->limit = limit; }

  /// For memory that is needed or already taken. It may go past the limit.
  Charge charge(std::size_t size) const {
    Charge made;
    made.account_ = account_;
    made.resize(size);
    return made;
  }

  /// Whether work that could wait or be left out may take `size` more bytes. Such work keeps to
  /// three quarters of the limit, so that it never causes a connection to be closed.
  bool has_room_for(std::size_t size) const { return used() + size <= limit() - limit() / 4; }

 private:
  std::shared_ptr<Account> account_ = std::make_shared<Account>();
};

}  // namespace baton

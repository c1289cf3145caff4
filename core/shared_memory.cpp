#include "core/shared_memory.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace baton {
namespace {

UniqueFd sized_memory_file(std::size_t size) {
  UniqueFd fd = memory_file();
  checked(::ftruncate(fd.get(), static_cast<off_t>(size)), "cannot size shared memory");
  return fd;
}

}  // namespace

SharedMemory::SharedMemory(std::size_t size) : SharedMemory(sized_memory_file(size)) {}

SharedMemory::SharedMemory(UniqueFd fd) : fd_(std::move(fd)) {
  struct stat status {};
  checked(::fstat(fd_.get(), &status), "cannot map shared memory");
  const auto size = static_cast<std::size_t>(status.st_size);
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd_.get(), 0);
  if (memory == MAP_FAILED) throw_errno("cannot map shared memory");
  memory_ = {memory, Unmap{size}};
}

void SharedMemory::grow(std::size_t size) {
  if (size <= memory_.get_deleter().size) return;
  checked(::ftruncate(fd(), static_cast<off_t>(size)), "cannot size shared memory");
  *this = SharedMemory(duplicate(fd()));
}

void SharedMemory::Unmap::operator()(void* memory) const {
  ::munmap(memory, size);
}

}  // namespace baton

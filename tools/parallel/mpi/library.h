// The site's MPI, opened at run time. All calls are on MPI_COMM_WORLD, in bytes, and throw Error if MPI reports one.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace nccl_skew::mpi {

enum class Request : std::uintptr_t {};

class Library {
 public:
  virtual ~Library() = default;

  // Afterwards any thread may call, one at a time. The same thread has to finalise.
  virtual void initialise() = 0;
  virtual void finalise() = 0;
  virtual void abort(int status) = 0;
  virtual std::size_t size() = 0;
  virtual std::size_t rank() = 0;

  // None of these waits. A message is under 2 GiB.
  virtual Request send(std::span<const char> bytes, std::size_t to, int tag) = 0;
  virtual Request receive(std::span<char> bytes, std::size_t from, int tag) = 0;
  virtual Request all_to_all(const void* out, void* in, std::size_t bytes_each) = 0;
  // A request that is done is gone.
  virtual bool done(Request request) = 0;
  // A small message from anybody, if one has come.
  virtual bool take(std::span<char> bytes, int tag) = 0;
};

// The first that loads. It is never unloaded, since MPI leaves threads and exit handlers behind.
std::unique_ptr<Library> open_library(const std::vector<std::string>& names);

}  // namespace nccl_skew::mpi

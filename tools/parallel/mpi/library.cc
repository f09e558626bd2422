// MPI has two binary interfaces. Open MPI's handles are the addresses of its objects; the MPICH family's are integers.
#include "library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "util/error.h"
#include "util/lists.h"

namespace nccl_skew::mpi {
namespace {

constexpr int kThreadSerialized = 2;
constexpr std::size_t kLongestText = 8192;  // MPICH's version

template <class Handle>
struct Constants {
  Handle world;
  Handle byte;
  Handle errors_return;
  int any_source;
  void* no_status;
};

struct Loaded {
  void* handle;
  std::string name;

  void* symbol(const char* symbol_name) const {
    void* const found = dlsym(handle, symbol_name);
    if (found == nullptr) throw Error("{} has no {}, so it is not an MPI 3 library", name, symbol_name);
    return found;
  }
};

template <class... Arguments>
struct Call {
  Call(const Loaded& library, const char* symbol_name)
      : name(symbol_name), address(reinterpret_cast<int (*)(Arguments...)>(library.symbol(symbol_name))) {}

  const char* name;
  int (*address)(Arguments...);
};

template <class Handle>
class Binding final : public Library {
 public:
  Binding(Loaded library, const Constants<Handle>& constants) : library_(std::move(library)), is_(constants) {}

  void initialise() override {
    int provided = 0;
    if (const int code = init_.address(nullptr, nullptr, kThreadSerialized, &provided); code != 0)
      throw Error("{} of {} failed with code {}", init_.name, library_.name, code);
    if (provided < kThreadSerialized) throw Error(library_.name + " was built without MPI_THREAD_SERIALIZED");
    call(set_handler_, is_.world, is_.errors_return);
  }
  // Once the work is over, neither's failure changes anything.
  void finalise() override { finalize_.address(); }
  void abort(int status) override { abort_.address(is_.world, status); }
  std::size_t size() override { return ask(size_); }
  std::size_t rank() override { return ask(rank_); }

  Request send(std::span<const char> bytes, std::size_t to, int tag) override {
    return start(send_, bytes.data(), static_cast<int>(bytes.size()), is_.byte, static_cast<int>(to), tag);
  }
  Request receive(std::span<char> bytes, std::size_t from, int tag) override {
    return start(receive_, bytes.data(), static_cast<int>(bytes.size()), is_.byte, static_cast<int>(from), tag);
  }
  Request all_to_all(const void* out, void* in, std::size_t bytes_each) override {
    return start(all_to_all_, out, static_cast<int>(bytes_each), is_.byte, in, static_cast<int>(bytes_each), is_.byte);
  }
  bool done(Request request) override {
    auto handle = static_cast<Handle>(request);
    int flag = 0;
    call(test_, &handle, &flag, is_.no_status);
    return flag != 0;
  }
  bool take(std::span<char> bytes, int tag) override {
    int flag = 0;
    // A probe may look before it makes progress, and so miss a message that it then brings in.
    for (int attempt = 0; attempt < 2 && flag == 0; ++attempt)
      call(probe_, is_.any_source, tag, is_.world, &flag, is_.no_status);
    if (flag != 0)
      call(take_, bytes.data(), static_cast<int>(bytes.size()), is_.byte, is_.any_source, tag, is_.world,
           is_.no_status);
    return flag != 0;
  }

 private:
  void call(const auto& function, auto... arguments) const {
    const int code = function.address(arguments...);
    if (code == 0) return;
    std::array<char, kLongestText> buffer{};
    int length = 0;
    error_string_.address(code, buffer.data(), &length);
    const std::string_view text = buffer.data();
    throw Error("{} failed: {}", function.name, text.substr(0, text.find('\n')));
  }
  Request start(const auto& function, auto... arguments) const {
    Handle request{};
    call(function, arguments..., is_.world, &request);
    return Request{request};
  }
  std::size_t ask(const Call<Handle, int*>& function) const {
    int answer = 0;
    call(function, is_.world, &answer);
    return static_cast<std::size_t>(answer);
  }

  Loaded library_;
  Constants<Handle> is_;
  Call<int*, char***, int, int*> init_{library_, "MPI_Init_thread"};
  Call<> finalize_{library_, "MPI_Finalize"};
  Call<Handle, int> abort_{library_, "MPI_Abort"};
  Call<Handle, Handle> set_handler_{library_, "MPI_Comm_set_errhandler"};
  Call<int, char*, int*> error_string_{library_, "MPI_Error_string"};
  Call<Handle, int*> size_{library_, "MPI_Comm_size"};
  Call<Handle, int*> rank_{library_, "MPI_Comm_rank"};
  Call<const void*, int, Handle, int, int, Handle, Handle*> send_{library_, "MPI_Isend"};
  Call<void*, int, Handle, int, int, Handle, Handle*> receive_{library_, "MPI_Irecv"};
  Call<const void*, int, Handle, void*, int, Handle, Handle, Handle*> all_to_all_{library_, "MPI_Ialltoall"};
  Call<Handle*, int*, void*> test_{library_, "MPI_Test"};
  Call<int, int, Handle, int*, void*> probe_{library_, "MPI_Iprobe"};
  Call<void*, int, Handle, int, int, Handle, void*> take_{library_, "MPI_Recv"};
};

std::unique_ptr<Library> bind(const Loaded& library) {
  if (dlsym(library.handle, "ompi_mpi_comm_world") != nullptr) {
    const auto address = [&](const char* name) { return reinterpret_cast<std::uintptr_t>(library.symbol(name)); };
    return std::make_unique<Binding<std::uintptr_t>>(
        library, Constants<std::uintptr_t>{address("ompi_mpi_comm_world"), address("ompi_mpi_byte"),
                                           address("ompi_mpi_errors_return"), -1, nullptr});
  }
  std::array<char, kLongestText> buffer{};
  int length = 0;
  Call<char*, int*>(library, "MPI_Get_library_version").address(buffer.data(), &length);
  const std::string_view version = buffer.data();
  constexpr std::array kFamily{"MPICH", "MVAPICH", "Intel(R) MPI"};
  // MPI 5's standard interface is a third one, and its libraries have the same versions' texts.
  if (contains(library.name, "mpi_abi") ||
      std::ranges::none_of(kFamily, [&](const char* name) { return version.find(name) != version.npos; })) {
    throw Error("{} ({}) has neither Open MPI's binary interface nor MPICH's", library.name,
                version.substr(0, version.find('\n')));
  }
  return std::make_unique<Binding<std::uint32_t>>(
      library, Constants<std::uint32_t>{0x44000000, 0x4c00010d, 0x54000001, -2, reinterpret_cast<void*>(1)});
}

}  // namespace

std::unique_ptr<Library> open_library(const std::vector<std::string>& names) {
  std::string cause;
  for (const std::string& name : names) {
    // Open MPI's own plugins look for its symbols among the global ones.
    if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL)) return bind({handle, name});
    // A library that is there but lacks one of its own says more than one that is absent.
    const std::string_view error = dlerror();
    if (cause.empty() || !error.starts_with(name + ": cannot open")) cause = error;
  }
  throw Error(
      "no MPI library could be loaded (tried {}; {}); load the site's MPI module, set NCCL_SKEW_MPI to the library's "
      "path, or start one process only",
      fmt::join(names, ", "), cause);
}

}  // namespace nccl_skew::mpi

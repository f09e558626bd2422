#include "inquiry.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "nccl_skew/time.h"
#include "util/error.h"
#include "util/lists.h"

namespace nccl_skew::doctor {
namespace {

constexpr std::string_view kMark = "nccl-skew ";

// PyTorch's RPATH and its own preloading decide which NCCL it gets, and torch.cuda.nccl.version() is only the one that
// it was compiled with. So this imports it, and asks whichever library its CUDA code is then bound to.
constexpr const char* kPytorchScript = R"(
import ctypes, importlib.util, os, sys

def say(name, value):
    print("\nnccl-skew", name, " ".join(str(value).splitlines()), flush=True)

def ask():
    sys.path = [folder for folder in sys.path if folder]
    if importlib.util.find_spec("torch") is None:
        return say("absent", sys.executable + " has no PyTorch")
    import torch
    say("torch", torch.__version__)
    spans = [line.split(None, 5) for line in open("/proc/self/maps", errors="surrogateescape").read().splitlines()]
    spans = [(*(int(end, 16) for end in span[0].split("-")), span[5]) for span in spans if len(span) == 6]
    for _, _, path in spans:
        if os.path.basename(path) == "libtorch_cuda.so":
            for scope in (ctypes.CDLL(None), ctypes.CDLL(path)):
                if hasattr(scope, "ncclGetVersion"):
                    version = ctypes.c_int()
                    scope.ncclGetVersion(ctypes.byref(version))
                    address = ctypes.cast(scope.ncclGetVersion, ctypes.c_void_p).value
                    say("path", next(file for begin, end, file in spans if begin <= address < end))
                    return say("version", version.value)
            if hasattr(torch._C, "_nccl_version"):  # linked in, with its symbols hidden
                major, minor, patch = torch.cuda.nccl.version()[:3]
                say("path", path)
                say("version", major * 10000 + minor * 100 + patch)
            return

try:
    ask()
except Exception as error:
    say("error", f"{type(error).__name__}: {error}")
say("done", 1)
os._exit(0)
)";

void say(std::string_view name, std::string_view value) {
  const std::string line = fmt::format("\n{}{} {}\n", kMark, name, value);
  if (write(STDOUT_FILENO, line.data(), line.size()) < 0) _exit(1);
}

Answer ask_child(Nanos patience, const auto& work) {
  constexpr std::size_t kKeptOutput = 1 << 20;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw cannot("make", "a pipe");
  const FileDescriptor from_child(ends[0]);
  FileDescriptor to_parent(ends[1]);
  const pid_t child = fork();
  if (child < 0) throw cannot("start", "a process");
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    const int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDERR_FILENO);
    dup2(to_parent.get(), STDOUT_FILENO);
    work();
    say("done", "1");
    _exit(0);
  }
  to_parent = FileDescriptor();

  std::string output;
  const RawTime deadline = raw_now() + patience;
  bool late = false;
  // What the child started may keep the pipe open, so its last word ends the wait too.
  while (!contains(output, fmt::format("{}done", kMark))) {
    pollfd ready{from_child.get(), POLLIN, 0};
    late = raw_now() >= deadline;
    if (late) break;
    if (poll(&ready, 1, 1000) <= 0) continue;
    char block[4096];
    const ssize_t got = read(from_child.get(), block, sizeof block);
    if (got <= 0) break;
    if (output.size() > kKeptOutput) output.erase(0, kKeptOutput / 2);
    output.append(block, static_cast<std::size_t>(got));
  }
  kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  return {output, late                  ? fmt::format("there was no answer in {} s", patience / kSecond)
                  : WIFSIGNALED(status) ? fmt::format("it crashed ({})", strsignal(WTERMSIG(status)))
                                        : fmt::format("it exited with status {}", WEXITSTATUS(status))};
}

}  // namespace

Answer::Answer(const std::string& output, const std::string& ending) {
  for (const std::string& line : split(output, '\n')) {
    const std::size_t space = line.find(' ', kMark.size());
    if (line.starts_with(kMark) && space != std::string::npos)
      facts_[line.substr(kMark.size(), space - kMark.size())] = line.substr(space + 1, 1024);
  }
  if (!facts_.contains("done")) facts_.emplace("error", ending);
}

std::string Answer::operator[](const std::string& name) const { return value_at(facts_, name).value_or(""); }

int Answer::number(const std::string& name) const { return parse_number<int>((*this)[name]).value_or(0); }

Answer ask_library(const std::string& name) {
  return ask_child(60 * kSecond, [&] {
    void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    link_map* map = nullptr;
    if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
      return say("error", dlerror());
    say("path", map->l_name);
    int version = 0;
    if (void* function = dlsym(library, "ncclGetVersion")) reinterpret_cast<int (*)(int*)>(function)(&version);
    say("version", std::to_string(version));
    for (int interface = 1; interface < 32; ++interface) {
      if (dlsym(library, fmt::format("ncclProfiler_v{}", interface).c_str()) != nullptr)
        say("profiler", std::to_string(interface));
    }
  });
}

Answer ask_pytorch(const std::string& python) {
  // A cold import from a network file system takes minutes.
  return ask_child(300 * kSecond, [&] {
    execlp(python.c_str(), python.c_str(), "-c", kPytorchScript, nullptr);
    say("absent", fmt::format("cannot run {}: {}", python, error_text(errno)));
  });
}

Variable configured_variable(const std::string& name) {
  const std::string named = environment("NCCL_CONF_FILE");
  for (const std::string& file :
       {named.empty() ? environment("HOME") + "/.nccl.conf" : named, std::string("/etc/nccl.conf")}) {
    for (std::string& line : split(read_small_file(file), '\n')) {
      if (line.ends_with('\r')) line.pop_back();
      if (line.starts_with(name + "=")) return {line.substr(name.size() + 1), file, true};
    }
  }
  return {};
}

Variable nccl_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? Variable{value, "", true} : configured_variable(name);
}

}  // namespace nccl_skew::doctor

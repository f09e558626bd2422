#include "installation.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "nccl_skew/file.h"
#include "util/lists.h"

namespace nccl_skew {
namespace {

namespace fs = std::filesystem;

bool runnable(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

// The entries whose names start so, the newest version first.
std::vector<fs::path> entries(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> found;
  for (const std::string& name : list_directory(folder)) {
    if (name.starts_with(start)) found.push_back(folder / name);
  }
  std::ranges::sort(found, [](const fs::path& a, const fs::path& b) { return strverscmp(a.c_str(), b.c_str()) > 0; });
  return found;
}

// An installation has bin/, host-PLATFORM/ and target-PLATFORM/. Nsight Compute keeps its nsys one level down.
Nsight look_under(const fs::path& root) {
  std::vector<fs::path> folders{root, root / "bin"};
  for (const fs::path& parent : {root, root / "host"}) {
    for (const char* start : {"host-linux", "target-linux"}) append(folders, entries(parent, start));
  }
  Nsight found;
  for (const fs::path& folder : folders) {
    if (found.importer.empty() && runnable(folder / "ImportNvtxt")) found.importer = folder / "ImportNvtxt";
    if (found.nsys.empty() && runnable(folder / "nsys")) found.nsys = folder / "nsys";
  }
  return found;
}

// A program on the PATH is usually a chain of links, any of which may lie in the installation.
void add_roots_of(fs::path program, std::vector<fs::path>& roots) {
  constexpr int kMaxLinks = 8;
  std::error_code error;
  for (int link = 0; link < kMaxLinks && !error; ++link) {
    const fs::path folder = fs::weakly_canonical(fs::absolute(program).parent_path(), error);
    roots.insert(roots.end(), {folder.parent_path(), folder});
    program = folder / fs::read_symlink(program, error);
  }
}

std::vector<fs::path> usual_roots() {
  std::vector<fs::path> roots;
  for (const std::string& folder : split(environment("PATH"), ':')) {
    for (const char* name : {"nsys", "nsys-ui", "ImportNvtxt"}) {
      if (!folder.empty() && runnable(fs::path(folder) / name)) add_roots_of(fs::path(folder) / name, roots);
    }
  }
  std::vector<fs::path> toolkits = entries("/usr/local", "cuda");
  if (const std::string home = environment("CUDA_HOME"); !home.empty()) toolkits.insert(toolkits.begin(), home);
  for (const fs::path& toolkit : toolkits) append(roots, entries(toolkit, "nsight-systems"));
  for (const fs::path& edition : entries("/opt/nvidia", "nsight-systems")) append(roots, entries(edition, ""));
  append(roots, entries("/usr/lib", "nsight-systems"));
  return roots;
}

}  // namespace

Nsight find_nsight(const std::string& chosen) {
  std::vector<fs::path> roots;
  if (chosen.empty()) {
    roots = usual_roots();
  } else if (runnable(chosen)) {
    add_roots_of(chosen, roots);
  } else {
    roots.emplace_back(chosen);
  }
  Nsight found;
  for (const fs::path& root : roots) {
    const Nsight here = look_under(root);
    // The two should be of one version, since neither reads a later version's reports.
    if (!here.importer.empty()) return {here.importer, here.nsys.empty() ? found.nsys : here.nsys};
    if (found.nsys.empty()) found.nsys = here.nsys;
  }
  return found;
}

// Both programs need those in the installation's host folder, and do not always find them by themselves.
std::string libraries_for(const std::string& program) {
  std::error_code error;
  const fs::path folder = fs::canonical(program, error).parent_path();
  std::string libraries = environment("LD_LIBRARY_PATH");
  for (const fs::path& host : entries(folder.parent_path(), "host-linux"))
    libraries.insert(0, host.string() + (libraries.empty() ? "" : ":"));
  return libraries;
}

}  // namespace nccl_skew

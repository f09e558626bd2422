// libnccl carries a private, statically linked CUDA runtime, which no preload can replace. Packaged builds keep their
// symbol table, though. At load time this points each cudaXxx entry of that copy at the rig's function of the same
// name. The file on disk and NCCL's own functions stay as they are. x86-64 only.
#include "gpu/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <span>

#include "support.h"

namespace rig {
namespace {

constexpr std::size_t kPage = 4096;

struct Library {
  int version = 0;
  std::vector<int> rows;
  std::map<std::string, Field> fields;
};

Library& library() {
  static auto* const instance = new Library;  // kernels may still run during exit
  return *instance;
}

[[noreturn]] void not_implemented(const char* name) { die(std::string(name) + " is not implemented"); }

// Overwrites a function's entry with "[movabs rdi, argument;] movabs rax, target; jmp rax".
void redirect(char* entry, std::size_t room, const void* target, const void* argument) {
  std::string code;
  if (argument != nullptr) code.append("\x48\xbf").append(reinterpret_cast<const char*>(&argument), 8);
  code.append("\x48\xb8").append(reinterpret_cast<const char*>(&target), 8).append("\xff\xe0");
  if (room < code.size()) return;  // a stub, not an entry point
  char* page = entry - reinterpret_cast<std::uintptr_t>(entry) % kPage;
  const auto span = static_cast<std::size_t>(entry - page) + code.size();
  if (mprotect(page, span, PROT_READ | PROT_WRITE) != 0) die("cannot make libnccl's code writable");
  code.copy(entry, code.size());
  if (mprotect(page, span, PROT_READ | PROT_EXEC) != 0) die("cannot make libnccl's code executable");
}

void read_layout() {
  const char* path = std::getenv("RIG_LAYOUT");
  std::ifstream in(path != nullptr ? path : "");
  if (!in) die("set RIG_LAYOUT to the output of layout.py");
  std::string name;
  for (Field field; in >> name >> field.bit >> field.bits;) library().fields[name] = field;
}

const char* map_file(const char* path) {
  const int fd = open(path, O_RDONLY);
  struct stat status {};
  if (fd < 0 || fstat(fd, &status) != 0) die(std::string("cannot open ") + path);
  const void* file = mmap(nullptr, static_cast<std::size_t>(status.st_size), PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (file == MAP_FAILED) die(std::string("cannot map ") + path);
  return static_cast<const char*>(file);
}

void visit_symbol(const Elf64_Sym& symbol, const char* name, char* address, void* own_library) {
  if (std::strcmp(name, "ncclDevFuncRowToId") == 0) {
    const auto* rows = reinterpret_cast<int*>(address);
    const std::size_t count = symbol.st_size / sizeof(int);
    library().rows.assign(rows, rows + count);
  }
  const bool runtime_entry = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
                             std::strncmp(name, "cuda", 4) == 0 && std::isupper(name[4]) != 0 &&
                             std::strchr(name, '.') == nullptr;
  if (!runtime_entry) return;
  if (void* ours = dlsym(own_library, name)) {
    redirect(address, symbol.st_size, ours, nullptr);
  } else {
    redirect(address, symbol.st_size, reinterpret_cast<void*>(&not_implemented), name);
  }
}

[[gnu::constructor]] void attach() {
  void* nccl = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
  if (nccl == nullptr) return;
  read_layout();
  reinterpret_cast<int (*)(int*)>(dlsym(nccl, "ncclGetVersion"))(&library().version);
  link_map* loaded = nullptr;
  dlinfo(nccl, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  void* own_library = dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD);

  const char* file = map_file(loaded->l_name);
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(file);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(file + header->e_shoff), header->e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const char* names = file + sections[section.sh_link].sh_offset;
    for (const Elf64_Sym& symbol :
         std::span(reinterpret_cast<const Elf64_Sym*>(file + section.sh_offset), section.sh_size / sizeof(Elf64_Sym))) {
      visit_symbol(symbol, names + symbol.st_name, reinterpret_cast<char*>(loaded->l_addr + symbol.st_value),
                   own_library);
    }
  }
  if (library().rows.empty()) die(std::string(loaded->l_name) + " is stripped: it has no symbol table to work from");
}

}  // namespace

std::uint64_t Field::read(const char* structure) const {
  __uint128_t raw = 0;
  std::memcpy(&raw, structure + bit / 8, (bit % 8 + bits + 7) / 8);
  return static_cast<std::uint64_t>(raw >> bit % 8) & ~std::uint64_t{0} >> (64 - bits);
}

bool has_field(const std::string& name) { return library().fields.contains(name); }

Field find_field(const std::string& name) {
  const auto found = library().fields.find(name);
  if (found == library().fields.end()) die("this NCCL has no field " + name);
  return found->second;
}

int nccl_version() { return library().version; }
const std::vector<int>& function_rows() { return library().rows; }

void* missing_function(const char* name) {
  auto* page = static_cast<char*>(mmap(nullptr, kPage, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* text = page + 64;
  std::snprintf(text, kPage - 64, "%s", name);
  redirect(page, kPage, reinterpret_cast<void*>(&not_implemented), text);
  return page;
}

}  // namespace rig

#include "shared_index.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "parallel/threads.h"
#include "parallel/workers.h"
#include "util/numbers.h"

namespace nccl_skew {
namespace {

namespace fs = std::filesystem;

struct Label {
  std::string path;
  std::uint64_t view = 0;  // equal for the processes that see the same files
  Index finder = 0;
  std::uint64_t stream = 0;
  std::uint64_t first_chunk = 0;  // after the identities; with the stream and name, it tells copies from other files
  std::string host;               // and its boot; empty if the file does not say
  std::uint64_t bytes = 0;
};

// Folders on different nodes may have the same names, but not the same first trace.
std::uint64_t view_of(const std::vector<Listed>& files) {
  std::uint64_t view = 0;
  for (const Listed& file : files) view = hash_of(view, std::hash<std::string>()(file.path));
  for (const Listed& file : files) {
    ChunkCursor cursor(file.path);
    if (const trace::ChunkHeader* header = cursor.peek()) return hash_of(view, header->stream, header->end.ns);
  }
  return view;
}

void read_label(Label& label) {
  std::error_code error;
  const std::uintmax_t bytes = fs::file_size(label.path, error);
  label.bytes = error ? 0 : bytes;
  ChunkCursor cursor(label.path);
  for (const trace::ChunkHeader* header = cursor.peek(); header != nullptr; header = cursor.peek()) {
    label.stream = header->stream;
    label.first_chunk = header->number;
    if (header->section != trace::Section::kIdentity) break;
    cursor.read([&](const trace::Record& record) {
      if (const auto* process = std::get_if<trace::Process>(&record)) label.host = process->host + '\0' + process->boot;
    });
  }
}

// Processes that see the same files each look at a share of them.
std::vector<Label> label_files(Workers& workers, const std::vector<Listed>& all,
                               const std::vector<std::uint64_t>& views, std::vector<std::string>& problems) {
  const std::uint64_t view = views[workers.me()];
  const auto peers = static_cast<std::size_t>(std::ranges::count(views, view));
  std::vector<Listed> share;
  for (auto i = static_cast<std::size_t>(std::ranges::count(std::span(views).first(workers.me()), view));
       i < all.size(); i += peers)
    share.push_back(all[i]);
  Inputs inputs = identify(share);
  leave_out_imports(inputs);
  problems = std::move(inputs.warnings);
  std::vector<Label> labels;
  for (InputFile& file : inputs.files) labels.push_back({file.path, view, static_cast<Index>(workers.me())});
  parallel_reads(labels.size(), [&](std::size_t i) { read_label(labels[i]); });
  labels = workers.to_all(labels);
  std::ranges::sort(labels, {}, [](const Label& label) { return std::tie(label.path, label.view); });
  return labels;
}

struct HostFiles {
  std::vector<const Label*> labels;
  std::uint64_t view = 0;  // that has most of them
  std::uint64_t bytes = 0;
  Index reader = 0;
};

// A host goes to a process that sees most of it. Those that see the same get about as many bytes each.
std::map<std::string, HostFiles> assign_hosts(const std::vector<Label>& labels,
                                              const std::vector<std::uint64_t>& views) {
  std::map<std::uint64_t, std::string> hosts_of_streams;
  for (const Label& label : labels)
    hosts_of_streams[label.stream] = std::max(hosts_of_streams[label.stream], label.host);
  std::map<std::string, HostFiles> hosts;
  for (const Label& label : labels) hosts[hosts_of_streams[label.stream]].labels.push_back(&label);

  std::map<std::uint64_t, std::uint64_t> totals;  // by view
  for (auto& [name, host] : hosts) {
    std::map<std::uint64_t, std::size_t> counts;
    for (const Label* label : host.labels) ++counts[label->view];
    const std::uint64_t lot = std::hash<std::string>()(name);
    host.view = std::ranges::max_element(counts, {}, [&](const auto& c) {
                  return std::pair(c.second, hash_of(lot, c.first));
                })->first;
    for (const Label* label : host.labels) host.bytes += label->view == host.view ? label->bytes + 1 : 0;
    totals[host.view] += host.bytes;
  }
  std::map<std::uint64_t, std::vector<Index>> viewers;
  for (Index process = 0; process < views.size(); ++process) viewers[views[process]].push_back(process);
  std::map<std::uint64_t, std::uint64_t> assigned;
  for (auto& [name, host] : hosts) {
    const std::vector<Index>& readers = viewers[host.view];
    host.reader = readers[static_cast<std::size_t>(Total{assigned[host.view] + host.bytes / 2} * readers.size() /
                                                   totals[host.view])];
    assigned[host.view] += host.bytes;
  }
  return hosts;
}

// A file that one process must copy to another.
struct Stray {
  const Label* label;
  Index reader;
};

std::shared_ptr<std::string> make_folder() {
  std::error_code error;
  std::string path = fs::temp_directory_path(error) / "nccl-skew-XXXXXX";
  if (error || mkdtemp(path.data()) == nullptr) {
    throw Error("cannot make a folder in TMPDIR for traces that only another process sees: {}",
                error ? error.message() : error_text(errno));
  }
  return {new std::string(path), [](std::string* folder) {
            std::error_code ignored;
            fs::remove_all(*folder, ignored);
            delete folder;
          }};
}

// Adds the copies that come here to `files`, and returns their folder.
std::shared_ptr<void> copy_strays(Workers& workers, const std::vector<Stray>& strays, std::vector<InputFile>& files) {
  constexpr std::size_t kTurnBytes = 8 << 20;
  std::shared_ptr<std::string> folder;
  const auto path_of = [&](std::size_t i) {
    return fmt::format("{}/{}-{}", *folder, i, fs::path(strays[i].label->path).filename().string());
  };
  for (std::size_t i = 0; i < strays.size(); ++i) {
    if (strays[i].reader != workers.me()) continue;
    if (!folder) folder = make_folder();
    files.push_back({path_of(i), FileKind::kTrace, false});
  }

  std::size_t next = 0;
  std::uint64_t offset = 0;
  while (workers.any(next < strays.size())) {
    std::vector<std::vector<std::pair<std::size_t, std::string>>> pieces(workers.size());
    for (std::size_t room = kTurnBytes; room > 0 && next < strays.size();) {
      const Label& label = *strays[next].label;
      const std::uint64_t wanted = label.finder == workers.me() ? label.bytes : 0;
      std::string piece(std::min<std::uint64_t>(room, wanted - offset), '\0');
      if (!piece.empty() && !std::ifstream(label.path, std::ios::binary)
                                 .seekg(static_cast<std::streamoff>(offset))
                                 .read(piece.data(), std::ssize(piece)))
        throw Error(label.path + ": it can no longer be read whole");
      room -= piece.size();
      offset += piece.size();
      if (!piece.empty()) pieces[strays[next].reader].emplace_back(next, std::move(piece));
      if (offset == wanted) std::tie(next, offset) = std::pair(next + 1, 0);
    }
    for (const auto& [i, piece] : workers.route(std::move(pieces))) {
      if (!std::ofstream(path_of(i), std::ios::binary | std::ios::app).write(piece.data(), std::ssize(piece)).flush())
        throw cannot("write", path_of(i));
    }
  }
  return folder;
}

TraceIndex index_own(Workers& workers, const std::vector<std::string>& paths, std::vector<std::string>& problems) {
  const std::vector<Listed> listed = list_inputs(paths);
  const std::vector<std::uint64_t> views = workers.all_gather(view_of(listed));
  const std::vector<Label> labels = label_files(workers, listed, views, problems);
  std::vector<InputFile> files;
  std::vector<Stray> strays;
  for (const auto& [name, host] : assign_hosts(labels, views)) {
    std::set<std::tuple<std::uint64_t, std::uint64_t, fs::path>> known;
    const auto is_new = [&](const Label* l) {
      return known.emplace(l->stream, l->first_chunk, fs::path(l->path).filename()).second;
    };
    for (const Label* label : host.labels) {
      if (label->view != host.view) continue;
      is_new(label);
      if (host.reader == workers.me()) files.push_back({label->path, FileKind::kTrace, false});
    }
    for (const Label* label : host.labels) {
      if (is_new(label)) strays.push_back({label, host.reader});
    }
  }
  std::shared_ptr<void> borrowed = copy_strays(workers, strays, files);
  TraceIndex traces = index_traces(files, problems);
  traces.borrowed = std::move(borrowed);
  return traces;
}

}  // namespace

TraceIndex index_together(Transport& transport, const std::vector<std::string>& paths,
                          std::vector<std::string>& problems) {
  TraceIndex traces;
  WorkerPool(1, &transport).run([&](Workers& workers) {
    traces = index_own(workers, paths, problems);
    traces.transport = &transport;
    std::vector<std::pair<std::uint64_t, ProcessFiles>> own;
    for (auto& [stream, process_files] : traces.streams) {
      process_files.reader = static_cast<Index>(workers.me());
      own.emplace_back(stream, process_files).second.remarks.clear();
    }
    for (auto& one : workers.to_all(own)) traces.streams.insert(std::move(one));
    traces.identities = workers.to_all(traces.identities);
    std::ranges::sort(traces.identities, {}, &Identity::stream);
    problems = workers.to_all(problems);
  });
  return traces;
}

}  // namespace nccl_skew

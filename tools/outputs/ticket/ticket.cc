#include "ticket.h"

#include "text/format.h"
#include "text/host_list.h"

namespace nccl_skew {

namespace {

// Names come from jobs. In a code span, no tracker makes markup, a link, a mention or a command of one.
std::string code(std::string_view text) {
  std::string shown = printable(text);
  if (shown.empty()) return "unknown";
  std::string fence = "`";
  while (contains(shown, fence)) fence += '`';
  return fence + (fence.size() > 1 ? " " + shown + " " : shown) + fence;
}

// Our sentences hold such names. Each word that is more than plain goes in a span.
std::string prose(std::string_view sentence) {
  const std::string shown = printable(sentence);
  std::string text;
  for (std::string_view rest = shown; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    const std::size_t dot = word.find_first_of(".:");
    const bool linked = dot != std::string_view::npos && dot + 1 < word.size() &&
                        std::isalpha(static_cast<unsigned char>(word[dot + 1])) != 0;
    const bool marked = word.find_first_of("\\`*_[]<>|~#&@$!{}=+") != std::string_view::npos || contains(word, "://") ||
                        word.starts_with(':') ||
                        (text.empty() && !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) == 0);
    if (!word.empty()) list_item(text, linked || marked ? code(word) : word, " ");
  }
  return text;
}

void write_parts(std::ostream& out, const Job& job, const Finding& finding) {
  constexpr std::size_t kMostListed = 16;
  if (finding.ranks.empty()) return;
  out << "- Hosts: " << code(clipped(compress_hosts(hosts_of(job, finding)), 1000)) << '\n';
  const std::span<const Index> gpus = gpus_of(finding);
  for (const Index index : at_most(gpus, kMostListed)) {
    const Rank& rank = job.ranks[index];
    out << fmt::format("- GPU of rank {}, on {}: UUID {}, PCI address {}\n", rank.number,
                       code(job.hosts[rank.host].name), code(rank.gpu_uuid), code(rank.gpu_pci));
  }
  if (gpus.size() > kMostListed) out << fmt::format("- And {} more GPUs\n", gpus.size() - kMostListed);
}

}  // namespace

void write_ticket(std::ostream& out, const Report& report, const Finding& finding, const std::string& bundle) {
  const Job& job = report.job;
  out << "## " << prose(finding.summary) << "\n\n";
  if (const std::string cost = describe_cost(report, finding); !cost.empty()) out << prose(cost) << "\n\n";
  out << fmt::format("- Finding: {}, {}\n", code(finding_id(job, finding)), confidence_of(finding.proven));
  out << fmt::format("- Job: {}, {} on {}\n", code(job.id), format_count(job.ranks.size(), "rank"),
                     format_count(job.hosts.size(), "host"));
  const Submitter& by = job.submitter;
  for (const auto& [name, value] : {std::pair("User", &by.user),
                                    {"Account", &by.account},
                                    {"Partition", &by.partition},
                                    {"Namespace", &by.pod_namespace}}) {
    if (!value->empty()) out << fmt::format("- {}: {}\n", name, code(*value));
  }
  if (const std::string when = describe_utc(report, finding.begin, finding.end); !when.empty())
    out << "- When: " << when << '\n';
  write_parts(out, job, finding);
  if (!finding.context.empty() || !report.warnings.empty()) out << "\n### Evidence\n\n";
  for (const std::string& sentence : finding.context) out << "- " << prose(sentence) << '\n';
  for (const std::string& warning : report.warnings) out << "- Warning: " << prose(warning) << '\n';
  out << "\n### What to do\n\n" << prose(finding.advice) << '\n';
  if (!bundle.empty())
    out << "\nThe evidence is attached. To read it: " << code("nccl-skew report " + shell_quoted(bundle)) << '\n';
}

}  // namespace nccl_skew

"""Folders can include only what they may use, and the manual's links lead somewhere."""

import json
import re
import subprocess

import pytest


@pytest.mark.parametrize(
    ("folder", "header", "allowed"),
    [
        ("diagnose_late_rank", "measure/measure.h", True),
        ("diagnose_late_rank", "model/report/thresholds.h", True),
        ("diagnose_late_rank", "measure/attribution/counts.h", False),
        ("diagnose_late_rank", "diagnose/hang/hang.h", False),
        ("diagnose_late_rank", "sources/sources.h", False),
        ("sources_captures", "align/align.h", False),
        ("outputs_json", "analysis/analysis.h", False),
    ],
)
def test_what_a_folder_can_include(build, folder, header, allowed):
    entries = json.loads((build / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in entries if f"/skew_{folder}.dir/" in entry["command"])
    flags = [command.split()[0], "-E", "-xc++", "-std=c++20", *re.findall(r" (-I\S+)", command), "-"]
    question = f'#if __has_include("{header}")\nfound\n#endif\n'
    answer = subprocess.run(flags, input=question, capture_output=True, text=True, check=True, cwd=build).stdout
    assert ("found" in answer.split()) == allowed


def test_no_include_climbs_out_of_its_folder(checkout):
    sources = [*checkout.glob("tools/**/*.cc"), *checkout.glob("tools/**/*.h")]
    assert sources and [path for path in sources if '#include "..' in path.read_text()] == []


def test_no_two_folders_define_the_same_type(checkout):
    """They never meet in one file, so no compiler notices, and the linker gives both one destructor."""
    homes = {}
    for path in (path for top in ("tools", "lib", "include") for path in checkout.glob(f"{top}/**/*.[hc]*")):
        spaces = []
        for line in path.read_text().splitlines():
            if opened := re.match(r"namespace ?([\w:]*) \{", line):
                spaces.append(opened[1])
            elif line.startswith("}  // namespace"):
                spaces.pop()
            elif (defined := re.match(r"(?:struct|class|enum class|enum) (\w+)(?: final)?(?: :.*)? \{", line)) and all(
                spaces
            ):
                assert homes.setdefault((*spaces, defined[1]), path) == path
    assert ("nccl_skew", "Job") in homes


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{names[:i].count(name)}".removesuffix("-0") for i, name in enumerate(names)}


def test_the_manuals_links_lead_somewhere(checkout):
    pages = [*checkout.glob("*.md"), *checkout.glob("docs/**/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)]*)\)", page.read_text())]
    assert len(links) > len(pages)
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, link)

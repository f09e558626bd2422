"""Prints the layouts of one libnccl's structures, from its debug information.

Run as `gdb -batch -nx -x layout.py libnccl.so.2`. Each line is "Alias.member bit_offset bit_size",
and the line "Alias 0 bits" gives a structure's size.
"""

import gdb

# The first name that the library knows is used.
STRUCTURES = {
    "Comm": ["ncclKernelComm", "ncclDevComm"],
    "Args": ["ncclDevKernelArgs"],
    "Batch": ["ncclDevWorkBatch"],
    "Coll": ["ncclDevWorkColl"],
    "CollReg": ["ncclDevWorkCollReg"],
    "P2p": ["ncclDevWorkP2p"],
    "Channel": ["ncclDevChannel"],
    "Peer": ["ncclDevChannelPeer"],
    "Conn": ["ncclConnInfo"],
    "Fifo": ["ncclConnFifo"],
    "Profiler": ["ncclDevProfiler"],
    "Phases": ["ncclDevProfilerPhases"],
    "DeviceProp": ["cudaDeviceProp"],
    "Event": [f"ncclProfilerEventDescr_v{version}_t" for version in (7, 6, 5, 4)],
}


def print_members(prefix: str, structure: gdb.Type, base: int) -> None:
    for member in structure.fields():
        if not hasattr(member, "bitpos") or member.bitpos is None or member.type is None:
            continue
        inner = member.type.strip_typedefs()
        name = f"{prefix}.{member.name}" if member.name else prefix
        if member.name:
            print(name, base + member.bitpos, member.bitsize or inner.sizeof * 8)
        if inner.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
            print_members(name, inner, base + member.bitpos)


def main() -> None:
    gdb.execute("set language c++")
    for alias, names in STRUCTURES.items():
        for name in names:
            try:
                structure = gdb.lookup_type(name).strip_typedefs()
            except gdb.error:
                continue
            print(alias, 0, structure.sizeof * 8)
            print_members(alias, structure, 0)
            break


main()

// Suits the C library's allocator to an analysis. Each is only advice, and changes no result.
#pragma once

#include <cstddef>

namespace nccl_skew {

// Each segment needs the memory that the last one freed, so it is not given back to the system.
void keep_freed_memory();
// Once an analysis is over, in a process that goes on.
void return_freed_memory();

// Asks for huge pages under about this much of what the calling thread allocates next. It takes no memory itself.
void prefer_huge_pages(std::size_t bytes);

}  // namespace nccl_skew

// Apache Parquet at its plainest: optional columns, and one zstd page of plain values for each in a row group. The
// numbers are those of the format's parquet.thrift.
#include <zstd.h>

#include "table_writer.h"
#include "thrift.h"
#include "util/error.h"

namespace nccl_skew::exporting {

namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t kRowGroupBytes = 32 << 20;
constexpr std::string_view kMagic = "PAR1";
constexpr int kPlain = 0;
constexpr int kRunLength = 3;

int physical_type(const Column& column) {
  constexpr int kTypes[] = {2, 5, 0, 6, 6};  // INT64, DOUBLE, BOOLEAN and BYTE_ARRAY
  return kTypes[column.type];
}

void append_raw(std::string& out, auto value) { out.append(reinterpret_cast<const char*>(&value), sizeof value); }

void append_bit(std::string& out, std::size_t place, bool bit) {
  if (place % 8 == 0) out += '\0';
  out.back() = static_cast<char>(out.back() | (bit ? 1 : 0) << place % 8);
}

std::string compress(const std::string& page) {
  std::string packed(ZSTD_compressBound(page.size()), '\0');
  const std::size_t size = ZSTD_compress(packed.data(), packed.size(), page.data(), page.size(), 1);
  if (ZSTD_isError(size) != 0) throw Error(ZSTD_getErrorName(size));
  packed.resize(size);
  return packed;
}

class ParquetWriter final : public TableWriter {
 public:
  ParquetWriter(std::ostream& out, std::span<const Column> columns)
      : out_(out), columns_(columns), pages_(columns.size()) {
    write(kMagic);
  }

  void add(const Cell& cell) override {
    Page& page = pages_[column_];
    append_bit(page.present, rows_, cell.index() != 0);
    if (const auto* text = std::get_if<std::string_view>(&cell)) {
      append_raw(page.values, static_cast<std::uint32_t>(text->size()));
      page.values += *text;
      held_ += text->size();
    } else if (const auto* integer = std::get_if<Total>(&cell)) {
      append_raw(page.values, static_cast<Nanos>(std::clamp<Total>(*integer, kMinTime, kMaxTime)));
    } else if (const auto* real = std::get_if<double>(&cell)) {
      append_raw(page.values, *real);
    } else if (const auto* truth = std::get_if<bool>(&cell)) {
      append_bit(page.values, page.bits++, *truth);
    }
    held_ += sizeof(Nanos);
    column_ = (column_ + 1) % columns_.size();
    if (column_ != 0) return;
    ++rows_;
    if (held_ >= kRowGroupBytes) write_row_group();
  }

  void finish() override {
    constexpr int kOptional = 1;
    constexpr int kUtf8 = 0;
    if (rows_ > 0) write_row_group();
    std::string schema = ThriftStruct().string(4, "schema").i32(5, columns_.size()).bytes();
    for (const Column& column : columns_) {
      ThriftStruct element;
      element.i32(1, physical_type(column)).i32(3, kOptional).string(4, column.name);
      if (column.type >= Column::kWord) element.i32(6, kUtf8);
      schema += element.bytes();
    }
    std::string footer = ThriftStruct()
                             .i32(1, 1)
                             .list(2, ThriftStruct::kStruct, columns_.size() + 1, schema)
                             .i64(3, all_rows_)
                             .list(4, ThriftStruct::kStruct, group_count_, groups_)
                             .string(6, "nccl-skew")
                             .bytes();
    append_raw(footer, static_cast<std::uint32_t>(footer.size()));
    write(footer.append(kMagic));
  }

 private:
  struct Page {
    std::string present;  // a bit for each row
    std::string values;
    std::size_t bits = 0;  // among booleans
  };

  void write(std::string_view bytes) {
    out_ << bytes;
    offset_ += bytes.size();
  }

  // Returns its ColumnChunk, and adds its size to `unpacked`.
  std::string write_page(const Column& column, const Page& page, std::uint64_t& unpacked) {
    constexpr int kDataPage = 0;
    constexpr int kZstd = 6;
    std::string levels;
    append_varint(levels, page.present.size() << 1 | 1);  // one run of packed bits
    levels += page.present;
    std::string body;
    append_raw(body, static_cast<std::uint32_t>(levels.size()));
    body.append(levels).append(page.values);
    const std::string packed = compress(body);
    const std::string header =
        ThriftStruct()
            .i32(1, kDataPage)
            .i32(2, body.size())
            .i32(3, packed.size())
            .nested(5, ThriftStruct().i32(1, rows_).i32(2, kPlain).i32(3, kRunLength).i32(4, kRunLength))
            .bytes();
    ThriftStruct about;
    about.i32(1, physical_type(column))
        .list(2, ThriftStruct::kI32, 2, ThriftStruct::number(kPlain) + ThriftStruct::number(kRunLength));
    about.list(3, ThriftStruct::kText, 1, ThriftStruct::text(column.name)).i32(4, kZstd).i64(5, rows_);
    about.i64(6, header.size() + body.size()).i64(7, header.size() + packed.size()).i64(9, offset_);
    unpacked += header.size() + body.size();
    write(header + packed);
    return ThriftStruct().i64(2, 0).nested(3, about).bytes();
  }

  void write_row_group() {
    std::string chunks;
    std::uint64_t unpacked = 0;
    for (std::size_t i = 0; i < columns_.size(); ++i)
      chunks += write_page(columns_[i], std::exchange(pages_[i], {}), unpacked);
    groups_ +=
        ThriftStruct().list(1, ThriftStruct::kStruct, columns_.size(), chunks).i64(2, unpacked).i64(3, rows_).bytes();
    ++group_count_;
    all_rows_ += std::exchange(rows_, 0);
    held_ = 0;
  }

  std::ostream& out_;
  std::span<const Column> columns_;
  std::uint64_t offset_ = 0;
  std::uint64_t all_rows_ = 0;
  std::string groups_;
  std::size_t group_count_ = 0;
  // Of the row group in hand.
  std::vector<Page> pages_;
  std::size_t column_ = 0;
  std::size_t rows_ = 0;
  std::size_t held_ = 0;
};

}  // namespace

std::unique_ptr<TableWriter> parquet_format(std::ostream& out, std::span<const Column> columns) {
  return std::make_unique<ParquetWriter>(out, columns);
}

}  // namespace nccl_skew::exporting

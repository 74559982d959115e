#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace scull {

/// An open file, pipe or socket, which a program that Scull starts does not inherit unless asked.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of a call that opens one, and throws an `Error` if that failed.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { close(); }

  int number() const { return number_; }
  void close();

  /// Whether something, or the end, arrives within `seconds`.
  bool becomes_readable(double seconds) const;
  /// Whatever has arrived, up to the buffer's size; 0 at the end. Nothing if `seconds` pass first.
  std::optional<size_t> read_some(std::span<char> buffer, double seconds) const;

  enum class Written : unsigned char { kAll, kClosed, kTimedOut };
  /// For a pipe or socket. Gives up when the other end takes nothing for `seconds`.
  Written write_all(std::string_view bytes, double seconds) const;

 private:
  int number_ = -1;
};

/// A file without a name that holds `bytes`, to hand to a program. Its position is at the end, and
/// `label` only shows in /proc.
Descriptor make_memory_file(const char* label, std::string_view bytes);

/// Two connected ends. Of a pipe, the first reads and the second writes.
std::pair<Descriptor, Descriptor> make_pipe();
std::pair<Descriptor, Descriptor> make_socket_pair();

}  // namespace scull

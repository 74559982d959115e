#include "scull/verify/device_scores.h"

#include <algorithm>
#include <sstream>

#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/paddle/files/tensor.h"

namespace scull::verify {
namespace {

/// Such as `_0.npy`.
constexpr size_t kEndingSize = 6;

std::string_view ending_of(std::string_view name) {
  return name.substr(name.size() - std::min(name.size(), kEndingSize));
}

/// The digits before the ending, without leading zeros, after what comes before them.
std::pair<std::string_view, std::optional<int64_t>> numbered(std::string_view name) {
  name.remove_suffix(kEndingSize);
  const size_t begin = name.find_last_not_of("0123456789") + 1;
  return {name.substr(0, begin), parse_integer(name.substr(begin))};
}

std::vector<std::string> outputs_in(FileSystem& file_system, const std::string& folder) {
  std::vector<std::string> names = file_system.list(folder);
  std::erase_if(names, [](const std::string& name) {
    const std::string_view ending = ending_of(name);
    return name.starts_with('.') ||
           (ending != "_0.npy" && ending != "_0.bin" && ending != "_0.txt");
  });
  std::ranges::stable_sort(names, {}, numbered);
  return names;
}

/// Without `--output_dirname`, each run gets a folder that is named after its time.
std::string folder_of_outputs(FileSystem& file_system, const std::string& folder) {
  if (!outputs_in(file_system, folder).empty()) return folder;
  std::vector<std::string> found;
  for (const std::string& name : file_system.list(folder)) {
    const std::string inner = join_path(folder, name);
    if (file_system.is_folder(inner) && !outputs_in(file_system, inner).empty()) {
      found.push_back(inner);
    }
  }
  if (found.empty()) {
    fail(
        "{} holds no output of ais_bench, such as 00000000_0.npy. Run the kit's run.sh on the "
        "device, and copy its folder results back",
        folder);
  }
  if (found.size() > 1) fail("{} holds several runs. Name one of them: {}", folder, join(found));
  return found[0];
}

void check_sequence(const std::string& folder, const std::vector<std::string>& names) {
  for (size_t index = 1; index < names.size(); ++index) {
    const std::string& before = names[index - 1];
    if (ending_of(names[index]) != ending_of(before)) {
      fail("{} mixes {} with {}. Keep the files of one run", folder, quote(before),
           quote(names[index]));
    }
    const auto [last_start, last_number] = numbered(before);
    const auto [start, number] = numbered(names[index]);
    if (start == last_start && number && last_number && *number - *last_number != 1) {
      fail("{}: {} is followed by {}, so a batch is missing or repeated", folder, quote(before),
           quote(names[index]));
    }
  }
}

std::vector<float> read_text(FileSystem& file_system, const std::string& path) {
  std::vector<float> numbers;
  std::string text = file_system.read_all(path);
  std::istringstream words{std::string(without_bom(text))};
  for (std::string word; words >> word;) {
    const std::optional<double> number = parse_real(word);
    if (!number) fail("{}: {} is not a number", path, quote(word));
    numbers.push_back(static_cast<float>(*number));
  }
  return numbers;
}

/// Sets the tensor's type, and returns where its numbers begin.
size_t read_npy_header(const std::string& bytes, paddle::Tensor& tensor) {
  const size_t end = bytes.find('\n', 10);
  if (!bytes.starts_with("\x93NUMPY") || end == std::string::npos) {
    fail("{} is not a NumPy file", tensor.path);
  }
  const auto says = [&](std::string_view text) { return bytes.find(text) < end; };
  if (says("'<f2'")) {
    tensor.type = paddle::Number::kFloat16;
    tensor.number_bytes = 2;
  }
  if (!(says("'<f2'") || says("'<f4'")) || !says("'fortran_order': False")) {
    fail("{} must hold float32 or float16 scores, row by row", tensor.path);
  }
  return end + 1;
}

std::vector<float> read_binary(FileSystem& file_system, const std::string& path) {
  const std::string bytes = file_system.read_all(path);
  paddle::Tensor tensor{.path = path};
  const auto begin =
      static_cast<int64_t>(path.ends_with(".npy") ? read_npy_header(bytes, tensor) : 0);
  const int64_t size = std::ssize(bytes) - begin;
  if (size % tensor.number_bytes != 0) fail("{} ends in the middle of a number", path);
  if (size == 0) return {};
  tensor.shape = {size / tensor.number_bytes};
  tensor.extents = {std::make_shared<paddle::Extent>(paddle::Extent{begin, size})};
  const std::vector<double> numbers = paddle::TensorReader(file_system, tensor).read_all();
  return {numbers.begin(), numbers.end()};
}

}  // namespace

DeviceScores::DeviceScores(FileSystem& file_system, const std::string& folder)
    : file_system_(file_system),
      folder_(folder_of_outputs(file_system, folder)),
      names_(outputs_in(file_system, folder_)) {
  check_sequence(folder_, names_);
}

void DeviceScores::read_next_file() {
  if (files_read_ == names_.size()) {
    fail("{} holds {} scores, and the data needs more. Give the data that the device scored",
         folder_, numbers_given_ + pending_.size());
  }
  const std::string path = join_path(folder_, names_[files_read_++]);
  const std::vector<float> numbers =
      path.ends_with(".txt") ? read_text(file_system_, path) : read_binary(file_system_, path);
  if (numbers.empty()) fail("{} holds no score", path);
  if (batch_numbers_ == 0) batch_numbers_ = numbers.size();
  const bool is_last = files_read_ == names_.size();
  if (numbers.size() > batch_numbers_ || (numbers.size() < batch_numbers_ && !is_last)) {
    fail("{} holds {} scores, and the first file {}", path, numbers.size(), batch_numbers_);
  }
  pending_.insert(pending_.end(), numbers.begin(), numbers.end());
}

std::span<const float> DeviceScores::next(size_t count) {
  while (pending_.size() < count) read_next_file();
  const auto end = pending_.begin() + static_cast<ptrdiff_t>(count);
  given_.assign(pending_.begin(), end);
  pending_.erase(pending_.begin(), end);
  numbers_given_ += count;
  return given_;
}

void DeviceScores::finish() const {
  if (files_read_ == names_.size()) return;
  fail("{} holds more than the {} scores that the data needs. Give the data that the device scored",
       folder_, numbers_given_);
}

}  // namespace scull::verify

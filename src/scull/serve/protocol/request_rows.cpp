#include "scull/serve/protocol/request_rows.h"

#include <algorithm>
#include <unordered_map>

#include "scull/base/text.h"

namespace scull::serve {
namespace {

/// What a shared input may come to, counted for each row, as a multiple of the largest body.
constexpr int64_t kMostRepetition = 16;

[[noreturn]] void reject_twice_given(std::string_view name) {
  fail("the input {} is given twice", quote(name));
}

}  // namespace

const Tensor* find_input(const InferRequest& request, std::string_view name) {
  if (std::ranges::count(request.inputs, name, &Tensor::name) > 1) reject_twice_given(name);
  const auto found = std::ranges::find(request.inputs, name, &Tensor::name);
  return found == request.inputs.end() ? nullptr : &*found;
}

RequestRows::RequestRows(const InferRequest& request, const RawFormat& format,
                         std::span<const size_t> needed, const Limits& limits)
    : format_(format), tensors_(format.columns().size()) {
  std::unordered_map<std::string_view, const Tensor*> given(request.inputs.size());
  for (const Tensor& input : request.inputs) {
    if (!given.emplace(input.name, &input).second) reject_twice_given(input.name);
  }
  std::vector<std::string> absent;
  int64_t shared_bytes = 0;
  for (const size_t column : needed) {
    const auto found = given.find(format.columns()[column].name);
    if (found == given.end()) {
      absent.push_back(format.columns()[column].name);
      continue;
    }
    const Tensor& tensor = *(tensors_[column] = found->second);
    const int64_t most_values = std::max<int64_t>(kMostListItems, format.columns()[column].width);
    if (tensor.width() > most_values) {
      refuse(Status::kTooLarge, "the input {} has {} values in a row, and the limit is {}",
             quote(tensor.name), tensor.width(), most_values);
    }
    if (tensor.rows() == 1) {
      shared_bytes += tensor.bytes();
    } else if (count_ == 1 || count_ == tensor.rows()) {
      count_ = tensor.rows();
    } else {
      fail("the input {} has {} rows, and another has {}. Each needs as many, or one for them all",
           quote(tensor.name), tensor.rows(), count_);
    }
  }
  if (!absent.empty() && request.inputs.empty()) {
    fail(
        "the request has no `inputs`. That is a list with the name, datatype, shape and data of "
        "each of {}",
        list_names(absent));
  }
  if (!absent.empty()) {
    fail("the request lacks the inputs {}. Where one has no value, give it null or an empty text",
         list_names(absent));
  }
  if (count_ > limits.rows) {
    refuse(Status::kTooLarge, "the request has {} rows, and the limit is {}", count_, limits.rows);
  }
  if (shared_bytes * count_ > kMostRepetition * limits.body_bytes) {
    refuse(Status::kTooLarge, "{} bytes for each of {} rows are more than the limit of {} in all",
           shared_bytes, count_, kMostRepetition * limits.body_bytes);
  }
}

bool RequestRows::is_shared(size_t column) const {
  return tensors_[column] == nullptr || tensors_[column]->rows() == 1;
}

bool RequestRows::read(int64_t row, size_t column, ValueTexts& texts,
                       std::vector<std::string_view>& values) const {
  const Tensor* tensor = tensors_[column];
  if (tensor == nullptr) return false;
  const int64_t width = tensor->width();
  const int64_t first = tensor->rows() == 1 ? 0 : row * width;
  const bool may_be_padded =
      format_.columns()[column].width == 0 && tensor->type() != Datatype::kBytes;
  for (int64_t index = first; index < first + width; ++index) {
    const std::string_view text = tensor->text(index, texts);
    if (!may_be_padded || text != "-1") values.push_back(text);
  }
  return width > 1;
}

}  // namespace scull::serve

#include "scull/capi/shared_model.h"

#include "scull/checkpoint/find_model.h"

#include <algorithm>

namespace scull::capi {

SharedModel::SharedModel(const std::string& path)
    : resident_(open_saved_model(local_file_system(), path)) {
  idle_.push_back(borrow());
  idle_.back()->warm_up({});
}

void SharedModel::score(const RawRows& rows, float* scores) const {
  std::unique_ptr<RowScorer> scorer = borrow();
  RowScorer::Errand errand{&rows};
  scorer->score(std::array{&errand});
  {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(scorer));
  }
  if (!errand.fault.empty()) throw InputError(errand.fault);
  std::ranges::copy(errand.results, scores);
}

std::unique_ptr<RowScorer> SharedModel::borrow() const {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return std::make_unique<RowScorer>(resident_, "score");
  }
  std::unique_ptr<RowScorer> scorer = std::move(idle_.back());
  idle_.pop_back();
  return scorer;
}

}  // namespace scull::capi

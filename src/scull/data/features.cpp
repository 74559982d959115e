#include "scull/data/features.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull {

const Vocabulary& FeatureSet::vocabulary_of(const Feature& feature) const {
  const auto found = std::ranges::find(vocabularies, feature.vocabulary, &Vocabulary::name);
  if (found == vocabularies.end()) fail("the feature {} has no table", quote(feature.name));
  return *found;
}

}  // namespace scull

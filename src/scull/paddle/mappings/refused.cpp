// PaddleRec's models whose weights do not import.

#include "scull/paddle/mapping.h"

namespace scull::paddle::refused_mappings {
namespace {

void refuse(Mapping& map) { map.refuse("this model's weights cannot be imported. Train it anew"); }

const Registration<ModelMapping> kMappings{
    {"afm", refuse},     {"bst", refuse},     {"dien", refuse},     {"din", refuse},
    {"fibinet", refuse}, {"gru4rec", refuse}, {"mind", refuse},     {"nfm", refuse},
    {"pnn", refuse},     {"textcnn", refuse}, {"word2vec", refuse}, {"youtube_dnn", refuse},
};

}  // namespace
}  // namespace scull::paddle::refused_mappings

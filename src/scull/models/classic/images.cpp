#include "scull/models/classic/images.h"

#include <algorithm>

#include "scull/data/images/image_source.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/heads.h"
#include "scull/nn/layers.h"

namespace scull::classic {
namespace {

constexpr std::string_view kImageSize = "hyper_parameters.image_size";
constexpr std::string_view kImageChannels = "hyper_parameters.image_channels";
constexpr std::string_view kPixelMean = "hyper_parameters.pixel_mean";
constexpr std::string_view kPixelDeviation = "hyper_parameters.pixel_deviation";
constexpr std::string_view kShift = "hyper_parameters.random_shift";
constexpr std::string_view kCrop = "hyper_parameters.random_crop";
constexpr std::string_view kFlip = "hyper_parameters.random_flip";

}  // namespace

std::vector<Key> image_keys(std::string_view usual_size, std::string_view usual_channels,
                            std::string_view usual_classes, const std::vector<Key>& own) {
  std::vector<Key> keys{
      {kImageSize, Key::Type::kIntegers, Key::Role::kShapesWeights, usual_size, 1, 2048, "",
       "The height and the width that [images](classic.md#images) are brought to."},
      rank::size_key(kImageChannels, usual_channels, 1, 3, "1 for grey, or 3 for colour."),
      rank::size_key(kClasses, usual_classes, 2, 1e5, "The number of classes."),
      rank::real_key(kPixelMean, "0.45", 0, 1,
                     "What is taken from each value, on a scale from 0 to 1."),
      rank::real_key(kPixelDeviation, "0.25", 1e-3, 1e3, "What it is then divided by."),
      rank::real_key(
          kCrop, "1", 0.01, 1,
          "Training sees a random part of each image, with at least this share of its area."),
      rank::size_key(kShift, "0", 0, 2048,
                     "Training moves each image by up to this many pixels each way."),
      rank::flag_key(kFlip, "false", "Training mirrors half of the images."),
  };
  return rank::merged(std::move(keys), own);
}

bool reads_images(const ModelDefinition& model) {
  return std::ranges::count(model.keys, kImageSize, &Key::name) > 0;
}

std::optional<ImageOptions> image_options(const Settings& settings) {
  if (!settings.resolved(Key::Role::kShapesWeights).contains(std::string(kImageSize))) {
    return std::nullopt;
  }
  const std::vector<int64_t>& size = settings.integers(kImageSize);
  if (size.size() != 2) fail("{} must be [height, width]", settings.where(kImageSize));
  const int64_t channels = settings.integer(kImageChannels);
  if (channels == 2) fail("{} must be 1 or 3", settings.where(kImageChannels));
  return ImageOptions{size[0],
                      size[1],
                      channels,
                      settings.integer(kShift),
                      settings.real(kCrop),
                      settings.flag(kFlip)};
}

Value image_input(const Settings& settings, Model& model) {
  if (model.schema.features) fail("{} reads images. Remove data.features", model.name);
  const ImageOptions size = image_options(settings).value_or(ImageOptions());
  model.schema = image_schema(size, settings.integer(kClasses));
  const double deviation = settings.real(kPixelDeviation);
  const Value values = 1 / (255 * deviation) * field_input(model, kImageField) +
                       -settings.real(kPixelMean) / deviation;
  return ops::reshape(values, {batch_dim(), size.height, size.width, size.channels});
}

void classify(const Settings& settings, Model& model, Value features) {
  const Value logits =
      nn::dense("output", ops::flatten_rows(features), settings.integer(kClasses), {.gain = 0.5});
  nn::head(model.schema.label(), logits, label_input(model), {});
}

}  // namespace scull::classic

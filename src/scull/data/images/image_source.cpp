#include "scull/data/images/image_source.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "scull/base/shuffle.h"
#include "scull/base/text.h"
#include "scull/data/column_format.h"
#include "scull/data/images/collection.h"

namespace scull {
namespace images {
namespace {

constexpr size_t kPixelsField = 1;
// The keys of independent random streams.
constexpr uint64_t kOrderStream = 3;
constexpr uint64_t kFrameStream = 5;

ImageOptions size_for(const LoaderOptions& options) {
  const ImageOptions size = options.reader.images.value_or(ImageOptions());
  const Schema& schema = options.schema;
  const bool is_sound = std::min(size.height, size.width) >= 1 &&
                        std::max(size.height, size.width) <= INT16_MAX &&
                        (size.channels == 1 || size.channels == 3);
  if (!is_sound || schema.fields != image_schema(size, 2).fields) {
    fail("the format {} is for the models mnist_cnn, vgg, resnet and se_resnext", kImageFormat);
  }
  return size;
}

/// The largest part in the middle that has the result's proportions.
Frame middle_of(const Picture& picture, const ImageOptions& size) {
  const auto height = static_cast<double>(picture.height);
  const auto width = static_cast<double>(picture.width);
  const double scale =
      std::min(height / static_cast<double>(size.height), width / static_cast<double>(size.width));
  Frame frame{.height = scale * static_cast<double>(size.height),
              .width = scale * static_cast<double>(size.width)};
  frame.top = (height - frame.height) / 2;
  frame.left = (width - frame.width) / 2;
  return frame;
}

Frame random_frame(const Picture& picture, const ImageOptions& size, Random random) {
  Frame frame = middle_of(picture, size);
  if (size.least_area < 1) {
    const double side = std::sqrt(size.least_area + (1 - size.least_area) * random.uniform());
    frame.height *= side;
    frame.width *= side;
    frame.top = (static_cast<double>(picture.height) - frame.height) * random.uniform();
    frame.left = (static_cast<double>(picture.width) - frame.width) * random.uniform();
  }
  for (double* edge : {&frame.top, &frame.left}) {
    const auto pixels = static_cast<int64_t>(random.below(2 * size.most_shift + 1));
    *edge += static_cast<double>(pixels - size.most_shift) * frame.height /
             static_cast<double>(size.height);
  }
  frame.is_mirrored = size.flips && random.below(2) == 1;
  return frame;
}

class ImageSource final : public BlockSource {
 public:
  ImageSource(FileSystem& file_system, ThreadTeam& team, const LoaderOptions& options,
              const DataPosition& start)
      : file_system_(file_system),
        team_(team),
        options_(options),
        size_(size_for(options)),
        is_augmented_(options.is_training_data && !options.hold_out.gives_held_out),
        collection_(file_system, options.files, options.schema.score_width()),
        workers_(team.size(), {{size_.height, size_.width, size_.channels}}),
        block_{.lines = start.line, .rows = Batch(options.schema, std::ssize(options.keep))} {
    for (const std::string& name : options.schema.label().classes) {
      classes_.emplace(name, static_cast<float>(classes_.size()));
    }
    for (const std::string& column : options.keep) {
      if (column == "file" || column == "label") continue;
      fail("images have the columns 'file' and 'label', and no {}", quote(column));
    }
    choose_order();
  }

  const ParsedBlock* next() override {
    block_.lines_before += block_.lines;
    block_.lines = std::min(options_.batch_size, std::ssize(order_) - block_.lines_before);
    if (block_.lines <= 0) return nullptr;
    const auto bytes_after = [&](int64_t images) {
      return static_cast<int64_t>(static_cast<double>(total_bytes_) * static_cast<double>(images) /
                                  static_cast<double>(order_.size()));
    };
    block_.disk_bytes = {bytes_after(block_.lines_before),
                         bytes_after(block_.lines_before + block_.lines)};
    files_.resize(block_.lines);
    faults_.assign(block_.lines, "");
    for (int64_t line = 0; line < block_.lines; ++line) {
      if (entry(line).number == 0) files_[line] = file_system_.read_all(entry(line).file->path);
    }
    block_.rows.make_room(block_.lines);
    team_.run([&](Share share) {
      const Range ours = share.of(block_.lines);
      for (int64_t line = ours.begin; line < ours.end; ++line) convert(line, workers_[share.index]);
    });
    keep_good_rows();
    return &block_;
  }

 private:
  struct Worker {
    Resampler resampler;
    std::vector<uint8_t> decoded;
  };

  void choose_order() {
    const HoldOut& hold_out = options_.hold_out;
    for (int64_t number = 0; number < std::ssize(collection_.entries()); ++number) {
      if (number % options_.dealt.count != options_.dealt.index) continue;
      if (hold_out.takes(number) == hold_out.gives_held_out) order_.push_back(number);
    }
    if (options_.sampling.shuffle_window == 0) return;
    shuffle_in_place(order_, Random(options_.sampling.seed).fork(kOrderStream));
  }

  int64_t number_of(int64_t line) const { return order_[block_.lines_before + line]; }
  const Collection::Entry& entry(int64_t line) const {
    return collection_.entries()[number_of(line)];
  }

  float label_of(const Collection::Entry& image) const {
    if (!options_.needs_label) return 0;
    const std::string name = image.class_name();
    if (name.empty()) throw BadRow("the image has no label. Name the IDX file of labels too");
    if (const auto found = classes_.find(name); found != classes_.end()) return found->second;
    throw BadRow(fmt::format("its {} {} is none of the classes {}",
                             image.number == 0 ? "folder" : "label", quote(name),
                             list_names(options_.schema.label().classes)));
  }

  void convert(int64_t line, Worker& worker) {
    const Collection::Entry& image = entry(line);
    Column& pixels = block_.rows.columns[kPixelsField];
    try {
      block_.rows.columns[kLabelField].numbers[line] = label_of(image);
      const Picture picture =
          image.number > 0 ? image.picture : decode(files_[line], worker.decoded);
      const Random random = Random(options_.sampling.seed).fork(kFrameStream).fork(number_of(line));
      worker.resampler.write(
          picture, is_augmented_ ? random_frame(picture, size_, random) : middle_of(picture, size_),
          &pixels.numbers[line * pixels.width]);
    } catch (const BadRow& bad) {
      faults_[line] = bad.what();
    }
  }

  void keep_good_rows() {
    Batch& rows = block_.rows;
    rows.rows = 0;
    block_.row_lines.clear();
    block_.bad_lines.clear();
    for (int64_t line = 0; line < block_.lines; ++line) {
      if (!faults_[line].empty()) {
        block_.bad_lines.push_back({line + 1, faults_[line], entry(line).name()});
        continue;
      }
      for (Column& column : rows.columns) {
        if (rows.rows == line) break;
        std::copy_n(&column.numbers[line * column.width], column.width,
                    &column.numbers[rows.rows * column.width]);
      }
      for (int64_t cell = 0; cell < rows.kept_width; ++cell) {
        rows.kept[rows.rows * rows.kept_width + cell] =
            options_.keep[cell] == "file" ? entry(line).name() : entry(line).class_name();
      }
      block_.row_lines.push_back(static_cast<int32_t>(line + 1));
      ++rows.rows;
    }
  }

  FileSystem& file_system_;
  ThreadTeam& team_;
  const LoaderOptions& options_;
  ImageOptions size_;
  bool is_augmented_;
  Collection collection_;
  std::map<std::string, float> classes_;
  int64_t total_bytes_ = bytes_to_read(options_.files);
  std::vector<int64_t> order_;
  std::vector<Worker> workers_;
  ParsedBlock block_;
  // By line of the block.
  std::vector<std::string> files_;
  std::vector<std::string> faults_;
};

}  // namespace
}  // namespace images

Schema image_schema(const ImageOptions& size, int64_t classes) {
  Schema schema{.slot_label = numbered_classes(classes)};
  schema.add_slot({"label", Field::Kind::kLabel});
  schema.add_slot(
      {std::string(kImageField), Field::Kind::kNumbers, size.height * size.width * size.channels});
  return schema;
}

void name_classes(const std::vector<DataFile>& files, Schema& schema) {
  std::set<std::string> folders;
  for (const DataFile& file : files) {
    if (images::is_picture_file(file.path)) folders.insert(base_name(parent_path(file.path)));
  }
  if (!schema.slot_label) return;
  std::vector<std::string>& classes = schema.slot_label->classes;
  if (std::ranges::includes(std::set(classes.begin(), classes.end()), folders)) return;
  const std::vector<std::string> names(folders.begin(), folders.end());
  if (names.size() != classes.size()) {
    fail("the images lie in {} folders, {}, and hyper_parameters.class_dim is {}", names.size(),
         list_names(names), classes.size());
  }
  for (const std::string& name : names) {
    for (std::string_view rest = name; !rest.empty(); rest.remove_prefix(printable_size(rest))) {
      if (printable_size(rest) > 0) continue;
      fail("the folder {} cannot name a class, since that is not plain text in UTF-8", quote(name));
    }
  }
  classes = names;
}

std::unique_ptr<BlockSource> make_image_source(FileSystem& file_system, ThreadTeam& team,
                                               const LoaderOptions& options,
                                               const DataPosition& start) {
  return std::make_unique<images::ImageSource>(file_system, team, options, start);
}

}  // namespace scull

# xDeepFM on slot text, at PaddleRec's stock sizes. `make demo` trains it on generated data:
#   scull generate criteo-slot --rows 500000 --out examples/xdeepfm/train
#   scull generate criteo-slot --rows 100000 --out examples/xdeepfm/test --seed 2
#   scull run -m examples/xdeepfm/config.yaml
model: xdeepfm

runner:
  train_data_dir: train    # Relative to this file.
  test_data_dir: test
  model_save_path: output  # Relative to the working directory.
  train_batch_size: 512
  epochs: 1

hyper_parameters:
  optimizer:
    class: Adam
    learning_rate: 0.001
  sparse_feature_number: 1000001
  sparse_feature_dim: 9
  layer_sizes_cin: [128, 32]
  layer_sizes_dnn: [512, 256, 128]

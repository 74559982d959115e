# FM on Frappe, with the recipe of the BARS benchmark. `python -m bench.frappe fm` checks its AUC.
model: fm

data:
  format: csv
  label: label
  features:
    - name: [user, item, daytime, weekday, isweekend, homework, cost, weather, country, city]
      type: id

runner:
  train_data_dir: ../../../shared/data/frappe/train.rebuilt.csv.gz
  valid_data_dir: ../../../shared/data/frappe/valid.csv.gz
  test_data_dir: ../../../shared/data/frappe/test.csv.gz
  model_save_path: output_frappe_fm
  train_batch_size: 4096
  shuffle: true
  epochs: 100
  early_stopping: 2
  keep_checkpoints: 1

hyper_parameters:
  optimizer:
    class: Adam
    learning_rate: 0.001
    plateau_factor: 0.1
    # The one departure from the recipe, which has 1. Validation is nearly flat around epoch 12, and a
    # cut of the rate at a chance dip there leaves the model a linear one.
    plateau_patience: 2
    min_learning_rate: 0.000001
    clip_by_norm: 10
    table_l2: 0.000005  # On every row at every step.
  table_init_deviation: 0.0001
  sparse_feature_dim: 10

"""The models that are measured, with their goals."""

from dataclasses import dataclass

BATCH_SIZE = 512
EVERY_PEER = ("tensorflow", "jax", "torch", "paddle")


@dataclass(frozen=True)
class Case:
    model: str
    hyper_parameters: dict[str, object]
    peers: tuple[str, ...] = ("torch",)
    # Scull's rows per second, as a multiple of the fastest peer's.
    speed_goal: float | None = None
    # PaddleRec's own test AUC on the Criteo sample that docs/performance.md describes.
    paddlerec_auc: float | None = None
    # Its module in bench.twins, if it has one of its own.
    twin: str = ""


UNIFORM = {"negative_distribution": "uniform"}
# Those of PaddleRec's full data sets, and for sasrec of Amazon Beauty. The twins can repeat only
# uniform draws.
RECALL_SIZES: dict[str, dict[str, object]] = {
    "ncf": {"num_users": 6040, "num_items": 3706, "mf_dim": 8, "fc_layers": [64, 32, 16, 8]},
    "word2vec": {
        "sparse_feature_number": 354_051,
        "sparse_feature_dim": 300,
        "neg_num": 5,
        **UNIFORM,
    },
    "youtube_dnn": {
        **dict.fromkeys(("watch_vec_size", "search_vec_size", "other_feat_size"), 64),
        "output_size": 100,
        "layers": [128, 64, 32],
        "neg_samples": 0,
    },
    "mind": {
        "item_count": 367_983,
        "maxlen": 20,
        "embedding_dim": 64,
        "hidden_size": 64,
        "neg_samples": 1280,
        **UNIFORM,
    },
    "gru4rec": {"vocab_size": 37_483, "max_len": 20, "hid_size": 100, "neg_samples": 0},
    "sasrec": {
        "vocab_size": 12_102,
        "max_len": 50,
        "hidden_size": 64,
        "head_num": 2,
        "dropout": 0,
        "neg_samples": 512,
    },
}

CASES = {
    "xdeepfm": Case(
        "xdeepfm",
        {"layer_sizes_cin": [128, 32], "layer_sizes_dnn": [512, 256, 128]},
        EVERY_PEER,
        speed_goal=10,
        paddlerec_auc=0.728,
    ),
    "xdeepfm-big": Case(
        "xdeepfm",
        {"layer_sizes_cin": [200, 200, 200], "layer_sizes_dnn": [400, 400]},
        EVERY_PEER,
        speed_goal=10,
        paddlerec_auc=0.724,
    ),
    "deepfm": Case(
        "deepfm", {"fc_sizes": [400, 400, 400]}, EVERY_PEER, speed_goal=1.4, paddlerec_auc=0.743
    ),
    "dnn": Case("dnn", {"fc_sizes": [512, 256, 128, 32]}, speed_goal=3, paddlerec_auc=0.717),
    "wide_deep": Case("wide_deep", {"fc_sizes": [512, 256, 128, 32]}, paddlerec_auc=0.716),
    "fm": Case("fm", {}, speed_goal=3),
    "nfm": Case("nfm", {}, speed_goal=1, twin="interactions"),
    "afm": Case("afm", {}, speed_goal=1, twin="interactions"),
    "pnn": Case("pnn", {}, speed_goal=1, twin="interactions"),
    # With dropout, the twin's first loss could not be compared.
    "fibinet": Case("fibinet", {"dropout_rate": 0}, speed_goal=1, twin="interactions"),
    "share_bottom": Case("share_bottom", {}, speed_goal=1, twin="multitask"),
    "mmoe": Case("mmoe", {}, speed_goal=3, twin="multitask"),
    "ple": Case("ple", {}, speed_goal=1, twin="multitask"),
    "esmm": Case("esmm", {}, speed_goal=1, twin="multitask"),
    # The model of examples/two_tower, on its own kind of data.
    "two_tower": Case("two_tower", {}, speed_goal=5, twin="two_tower"),
    "din": Case("din", {}, speed_goal=3, twin="sequences"),
    "dien": Case("dien", {}, speed_goal=1, twin="sequences"),
    # The stock sizes. With dropout, the twin's first loss could not be compared.
    "bst": Case(
        "bst",
        {"n_head": 6, "d_inner_hid": 512, "fc_sizes": [1024, 512, 256]},
        speed_goal=1,
        twin="sequences",
    ),
    "textcnn": Case("textcnn", {}, speed_goal=1, twin="sequences"),
    **{name: Case(name, keys, speed_goal=1, twin="recall") for name, keys in RECALL_SIZES.items()},
}

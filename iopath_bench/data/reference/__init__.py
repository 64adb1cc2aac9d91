"""The input pipelines that `saturate` measures. `loaders.toml` names and describes them."""

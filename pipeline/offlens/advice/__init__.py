"""Which algorithm suits a dataset, judged by how algorithms did on a study's datasets."""

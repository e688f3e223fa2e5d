"""The supervised classifiers that co-training and active learning are made of."""

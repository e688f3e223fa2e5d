"""Co-training: the classifiers of two sets of columns teach each other."""

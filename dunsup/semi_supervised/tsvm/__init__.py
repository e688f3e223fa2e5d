"""The transductive SVM: a linear boundary that keeps clear of unlabelled rows too."""

"""Topic models of word counts: LDA, pLSA and LSA."""

from .cluster.dbscan.estimator import DBSCAN as DBSCAN
from .cluster.dbscan.radius import suggest_eps as suggest_eps
from .cluster.hierarchy.estimator import AgglomerativeClustering as AgglomerativeClustering
from .cluster.kmeans import KMeans as KMeans
from .cluster.minibatch import MiniBatchKMeans as MiniBatchKMeans
from .cluster.peaks.estimator import DensityPeaks as DensityPeaks
from .cluster.spectral.estimator import SpectralClustering as SpectralClustering
from .datasets import make_blobs as make_blobs
from .datasets import make_corpus as make_corpus
from .datasets import make_low_rank as make_low_rank
from .decomposition import NMF as NMF
from .decomposition import PCA as PCA
from .decomposition import KernelPCA as KernelPCA
from .decomposition import TruncatedSVD as TruncatedSVD
from .decomposition import svd as svd
from .decomposition.dictionary import DictionaryLearning as DictionaryLearning
from .decomposition.dictionary import SparseCoder as SparseCoder
from .density.histogram import HistogramDensity as HistogramDensity
from .density.kde import KernelDensity as KernelDensity
from .engine import Dataset as Dataset
from .engine.launching.connecting import connect as connect
from .estimator.saving import load as load
from .estimator.saving import save as save
from .io import read as read
from .io import write as write
from .metrics.dispersion import calinski_harabasz_score as calinski_harabasz_score
from .metrics.dispersion import davies_bouldin_score as davies_bouldin_score
from .metrics.silhouette import silhouette_samples as silhouette_samples
from .metrics.silhouette import silhouette_score as silhouette_score
from .mixture.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
from .mixture.gaussian import GaussianMixture as GaussianMixture
from .mixture.minibatch import MiniBatchGaussianMixture as MiniBatchGaussianMixture
from .neighbours.nearest import NearestNeighbors as NearestNeighbors
from .neural.autoencoder import Autoencoder as Autoencoder
from .neural.sparse import SparseAutoencoder as SparseAutoencoder
from .neural.stacked import StackedAutoencoder as StackedAutoencoder
from .neural.variational import VariationalAutoencoder as VariationalAutoencoder
from .preprocessing import LogScaler as LogScaler
from .preprocessing import Normalizer as Normalizer
from .preprocessing import OneHotEncoder as OneHotEncoder
from .preprocessing import SimpleImputer as SimpleImputer
from .preprocessing import StandardScaler as StandardScaler
from .preprocessing import Whitener as Whitener
from .preprocessing.weighter import ColumnWeighter as ColumnWeighter
from .semi_supervised.active.estimator import ActiveLearner as ActiveLearner
from .semi_supervised.co_training.estimator import CoTraining as CoTraining
from .semi_supervised.mixture.estimator import (
    SemiSupervisedGaussianMixture as SemiSupervisedGaussianMixture,
)
from .semi_supervised.spreading.estimator import LabelSpreading as LabelSpreading
from .semi_supervised.tsvm.estimator import TransductiveSVM as TransductiveSVM
from .text import CountVectorizer as CountVectorizer
from .text import TfidfTransformer as TfidfTransformer
from .topics.coherence import topic_coherence as topic_coherence
from .topics.lda import LatentDirichletAllocation as LatentDirichletAllocation
from .topics.lsa import LSA as LSA
from .topics.plsa import PLSA as PLSA
from .workflow.reporting.page import report as report
from .workflow.sweeping.comparing import sweep as sweep

__version__: str
__all__: list[str]
from .semi_supervised.kmeans.constrained import ConstrainedKMeans as ConstrainedKMeans
from .semi_supervised.kmeans.seeded import SeededKMeans as SeededKMeans

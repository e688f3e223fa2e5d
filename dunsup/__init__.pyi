from .cluster.kmeans import KMeans as KMeans
from .cluster.minibatch import MiniBatchKMeans as MiniBatchKMeans
from .datasets import make_blobs as make_blobs
from .datasets import make_corpus as make_corpus
from .datasets import make_low_rank as make_low_rank
from .decomposition import PCA as PCA
from .decomposition import TruncatedSVD as TruncatedSVD
from .decomposition import svd as svd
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
from .preprocessing import LogScaler as LogScaler
from .preprocessing import Normalizer as Normalizer
from .preprocessing import OneHotEncoder as OneHotEncoder
from .preprocessing import SimpleImputer as SimpleImputer
from .preprocessing import StandardScaler as StandardScaler
from .preprocessing import Whitener as Whitener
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

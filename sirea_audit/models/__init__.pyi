from .chat import from_chat as from_chat
from .estimator import from_estimator as from_estimator
from .http import from_http as from_http
from .implicit import from_implicit as from_implicit
from .lenskit import Classical as Classical
from .lenskit import from_lenskit as from_lenskit
from .recbole import train_knowledge_aware as train_knowledge_aware
from .recbole.checkpoint import from_recbole as from_recbole

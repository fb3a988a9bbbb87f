import subprocess
import sys


def test_importing_the_adapters_loads_no_model_library():
    script = (
        "import sys\n"
        "from sirea_audit.models import from_chat, from_estimator, from_http, from_implicit\n"
        "from sirea_audit.models import from_lenskit, from_recbole\n"
        "print({'torch', 'recbole', 'lenskit', 'implicit', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

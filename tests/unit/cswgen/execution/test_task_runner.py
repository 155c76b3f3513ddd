import signal
from functools import partial

import pytest

from cswcommon.errors import RunError
from cswgen.execution.task_runner import Task, TaskRunner


def test_error_names_task_of_killed_worker(tmp_path):
    tasks = [Task("succeeding", dict, []), Task("crashing", partial(signal.raise_signal, signal.SIGKILL), [])]
    with pytest.raises(RunError, match=r"crashing.*worker was killed"), TaskRunner(tmp_path, 2) as runner:
        runner.run_tasks("Testing", tasks)

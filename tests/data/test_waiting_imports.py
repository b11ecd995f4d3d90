"""An import or an undo that waits for another can be stopped."""

import pytest

import alignment
from alignment.jobs import start_job
from alignment.store import locks


@pytest.mark.parametrize("is_undo", [False, True])
def test_waiting_for_another_import_can_be_stopped(store, tmp_path, is_undo):
    (path := tmp_path / "a.csv").write_text("question,reply\nWhy?,Because.\n")

    def work(progress):
        def stop_when_waiting(stage, done, total):
            if stage.startswith("Waiting"):
                waits.append(stage)
            if len(waits) == 2:  # So it is asked again and again.
                raise InterruptedError

        with pytest.raises(InterruptedError):
            if is_undo:
                alignment.undo_import(store, progress=stop_when_waiting)
            else:
                alignment.import_file(store, path, progress=stop_when_waiting)

    waits = []
    with locks.work_lock(store, locks.IMPORTS):
        assert start_job(("import", store), work).wait(10) and len(waits) == 2

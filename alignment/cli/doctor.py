"""`samepage doctor`."""

import click

from alignment.cli.common import Output, ProgressBars, json_option, show, store_options


@click.command()
@click.option("--call-models", is_flag=True, help="Have each judge answer on one trace. This may cost money.")
@store_options
@json_option
def doctor(
    call_models: bool,
    tracking_uri: str | None,
    experiment: str | None,
    experiment_id: str | None,
    as_json: bool,
) -> None:
    """Check the store, permissions, models and versions, and say how to mend what is broken."""
    from alignment.operations import doctor

    progress = ProgressBars()
    checks = doctor.doctor(
        tracking_uri, experiment, experiment_id, call_models=call_models, progress=progress
    )
    progress.close()
    is_broken = any(check.status is doctor.DoctorStatus.BROKEN for check in checks)
    lines = [f"{check.status:8} {check.name}: {check.found} {check.mend}".rstrip() for check in checks]
    show(Output({"ok": not is_broken, "checks": checks}, "\n".join(lines), int(is_broken)), as_json)


COMMANDS = (doctor,)

"""The options that say where a job runs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from dunsup.cli import terminal
from dunsup.cli.options import RUN, Switch

if TYPE_CHECKING:
    from dunsup.workflow.running import Run


@Parameter(name="*", group=RUN)
@dataclass(frozen=True, kw_only=True)
class Running:
    """Where and how a job runs."""

    workers: Annotated[int | None, Parameter(metavar="N")] = None
    """Use this many worker processes, and not threads: local ones, or those of --cluster."""
    cluster: Annotated[str | None, Parameter(metavar="CONFIG")] = None
    """Run on the cluster of this YAML file, or of a scheduler at this address."""
    memory_limit: Annotated[str | None, Parameter(metavar="SIZE")] = None
    """The most memory for each process, such as 4GB (default: half of the machine's in all)."""
    overwrite: Switch = False
    """Replace outputs that exist."""
    quiet: Switch = False
    """Show no progress, and no notes but warnings."""

    def start(self, checkpoint: str | None = None) -> "Run":
        """Set how much the terminal is told, and give the options as jobs take them."""
        from dunsup.workflow.running import Run

        if self.quiet:
            terminal.hush()
        return Run(
            self.workers,
            self.memory_limit,
            checkpoint,
            self.overwrite,
            not self.quiet,
            self.cluster,
        )

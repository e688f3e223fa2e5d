"""The list of commands. Each hands its arguments to `dunsup.workflow`, and shows the result."""

from collections.abc import Callable, Sequence

from cyclopts import App

import dunsup
from dunsup.cli import data, fitting, models, scaling

# In the order of the help.
_COMMANDS: tuple[Callable[..., None], ...] = (
    fitting.fit,
    models.apply,
    models.show,
    fitting.sweep,
    models.report,
    fitting.query,
    fitting.run,
    data.convert,
    data.generate,
    scaling.scale,
    data.demo,
)
# These have a subcommand for each method or generator.
_WITH_METHODS = (fitting.fit, fitting.sweep, scaling.scale)
_WITH_GENERATORS = (data.generate,)


def build_app(tokens: Sequence[str]) -> App:
    """The program. Its methods are looked up only if these arguments call for them."""
    app = App(
        name="dunsup",
        help="Unsupervised learning for data larger than memory. Try: dunsup demo",
        version=dunsup.__version__,
        help_format="plaintext",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_none",
    )
    for rank, command in enumerate(_COMMANDS):
        if command is fitting.query and "query" in tokens[:2]:
            from dunsup.cli import generated

            generated.add_query(app, command, rank)
            continue
        if command is not fitting.query and command not in (*_WITH_METHODS, *_WITH_GENERATORS):
            app.command(command, sort_key=rank)
            continue
        summary = (command.__doc__ or "").partition("\n")[0]
        app.command(group := App(name=command.__name__, help=summary, sort_key=rank))
        if command.__name__ in tokens[:2]:
            from dunsup.cli import generated

            add = generated.add_methods if command in _WITH_METHODS else generated.add_generators
            add(group, command, tokens[1:2])
    return app

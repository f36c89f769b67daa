"""Which of a file's arrays are wanted, and under what names."""

from collections.abc import Collection, Mapping

from active_rmi.data.output import Output
from active_rmi.errors import OutputError


def chosen(
    offered: Collection[str], usual: Collection[str], output: Output, renamed: Mapping[str, str]
) -> dict[str, str]:
    """Our name for each array to read, and the file's.

    Args:
        offered: All that the file has.
        usual: Those to read if the config names none.
        output: Its `fields` may name an array, or a component of one.
        renamed: Our names and the file's, where they differ.
    """
    # VTK calls Exodus's disp_x and disp_y "disp_".
    ours = {name: name.rstrip("_") or name for name in offered}
    ours |= {theirs: name for name, theirs in renamed.items()}
    available = {ours.get(name, name): name for name in offered}
    wanted = {}
    for name in output.fields or [*renamed, *(ours.get(name, name) for name in usual)]:
        holder = name if name in available else name.rpartition("_")[0]
        if holder not in available:
            raise OutputError(
                f"it has no field {renamed.get(name, name)}, only {', '.join(offered) or 'none'}: "
                "match the names in reader_options.fields"
            )
        wanted[holder] = available[holder]
    if not wanted:
        raise OutputError(
            f"it holds no fields of real numbers. Name any of its {len(offered)} others in output.fields"
        )
    return wanted

"""A simulated recording as a file, with its labels beside it."""

from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from eventface.core.damage import DamageLog
from eventface.core.errors import UsageError
from eventface.core.events import Events, check_size
from eventface.core.results import Frame
from eventface.core.settings import SensorSettings
from eventface.datasets.items import footage_item
from eventface.formats.aedat4.reader import SIMULATED_CAMERA
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.formats.labels import labels_path_for, write_labels
from eventface.formats.outputs import check_outputs, naming, whole_file
from eventface.simulation.footage import PHOTO_DURATION_US, Shot, open_item
from eventface.simulation.record import film

# A DAVIS gives up to 40 frames a second.
SHORTEST_FRAME_US = 25_000


def simulate(
    source: str | Path,
    output: str | Path,
    sensor: SensorSettings | None = None,
    *,
    photo_us: int = PHOTO_DURATION_US,
    frames: bool = True,
    overwrite: bool = False,
    progress: Callable[[int], None] = lambda t_us: None,
) -> int:
    """Film a video or photo with a simulated DAVIS.

    Labels beside the source are carried over to NAME.labels.csv beside the output.

    Args:
        source: A video or a photo.
        output: The .aedat4 file to write.
        sensor: The simulated camera.
        photo_us: For how many microseconds a photo is moved about in front of it.
        frames: Whether to save grey frames too.
        overwrite: Whether the output may exist already.
        progress: Called with the microseconds filmed so far.

    Returns:
        The number of events.
    """
    source, output, sensor = Path(source), Path(output), sensor or SensorSettings()
    if output.suffix.lower() != ".aedat4":
        raise UsageError(f"{output}: the extension must be .aedat4")
    check_size(sensor.size)
    item = footage_item(source)
    # Any labels that are there already belong to the recording that this one replaces.
    outputs, damage = [output, labels_path_for(output)], DamageLog(str(source))
    check_outputs(outputs, [source, item.labels.path or source], overwrite=overwrite)
    shots = open_item(item, sensor.size, photo_us, damage)
    events = save_recording(shots, output, sensor, frames=frames, progress=progress)
    damage.raise_if_any()
    return events


def save_recording(
    shots: Iterable[Shot],
    output: Path,
    sensor: SensorSettings,
    *,
    frames: bool = True,
    small: bool = False,
    progress: Callable[[int], None] = lambda t_us: None,
) -> int:
    labels, events, next_frame_us = {}, 0, 0
    with (
        whole_file(output) as partial,
        closing(
            Aedat4Writer(partial, sensor.size, SIMULATED_CAMERA, frames=frames, small=small)
        ) as writer,
    ):
        for part in film(shots, sensor):
            if isinstance(part, Events):
                writer.write(part)
                events += part.t_us.size
                continue
            if frames and part.t_us >= next_frame_us:
                writer.write(Frame(part.t_us, part.image))
                next_frame_us = part.t_us + SHORTEST_FRAME_US
            if part.faces is not None:
                labels[part.t_us] = part.faces
            progress(part.t_us)
    if labels:
        with whole_file(labels_path_for(output)) as partial:
            write_labels(partial, labels)
    else:
        with naming(labels_path_for(output)):
            labels_path_for(output).unlink(missing_ok=True)
    return events

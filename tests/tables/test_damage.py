import random

import numpy as np
import pytest

from entrofuse_models.tables import read_recording, read_windows

FILES = [
    "Roof (UTC+1)\n\ntime,PM2.5 (µg/m³),temp_f,note\n" + '2024-01-31 10:00:00,1.5,50,"a, b"\n' * 4,
    "Date;Time;x;y\n" + "31/01/2024;10.00.00;1,5;1.234,5\n" * 4,
    "site,ts,parameter,value,unit\n" + "A,1706702400,pm25,1,ug/m3\nA,1706702400,o3,2,ppb\n" * 2,
    "# Columns: year,month,day,hour,x\n" + "2024 1 31 24 7\n" * 4,
]
DAMAGE = [*',;\t"\n\r#%\0 -.:/09Zé٣', "\n\n", "NA", "1e999", "Total", "+99:00"]


@pytest.mark.parametrize("text", FILES, ids=range(len(FILES)))
def test_a_damaged_file_is_refused_clearly_or_read_alike_whole_and_in_blocks(save, text, rounds=40):
    rng = random.Random(1)
    for _ in range(rounds):
        damaged = text
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(damaged) + 1)
            damaged = damaged[:at] + rng.choice(DAMAGE) + damaged[at + rng.choice([0, 0, 1, 5, 30]) :]
        path = save(damaged)
        try:
            recording = read_recording(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
            continue
        windows = read_windows(path, 60)
        whole = dict(zip(recording.names, np.isfinite(recording.values).sum(axis=0), strict=True))
        assert dict(zip(windows.names, windows.stats[:, :, 0].sum(axis=0), strict=True)) == whole, damaged

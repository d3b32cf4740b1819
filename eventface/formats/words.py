"""Kernels for the formats in which each word changes a running state: EVT2, EVT3, Event Stream.

faery reads them rightly, but at damage it stops and discards what it had buffered, and it takes a
cut file for a whole one. Each kernel gives rows of (t, x, y, polarity), and updates `state`.
"""

import numpy as np

from eventface.compute.jit import kernel, subkernel

STATE_SIZE = 6
# Gen4 sensors sometimes repeat this much of their clock. Time is held still meanwhile.
STUTTER_US = 32


@subkernel
def _carry(high: int, previous: int, bits: int) -> int:
    """The upper part of a clock, continued past its `bits` when it has just wrapped round."""
    period = 1 << bits
    value = (previous >> bits << bits) + high
    margin = period // 16
    if previous - value > period - margin:
        return value + period
    return value - period if value - previous > period - margin and value >= period else value


@kernel
def decode_evt2(words: np.ndarray, state: np.ndarray) -> np.ndarray:
    rows, count, high = np.empty((4, words.size), np.int64), 0, state[0]
    for word in words:
        kind = word >> 28
        if kind <= 1:
            rows[0, count], rows[3, count] = high << 6 | word >> 22 & 0x3F, kind
            rows[1, count], rows[2, count] = word >> 11 & 0x7FF, word & 0x7FF
            count += 1
        elif kind == 8:
            high = _carry(word & 0xFFFFFFF, high, 28)
    state[0] = high
    return rows[:, :count]


@kernel
def decode_evt3(words: np.ndarray, state: np.ndarray) -> np.ndarray:
    rows, count = np.empty((4, 12 * words.size + 1), np.int64), 0
    high, low, y, base_x, base_polarity, _ = state
    for word in words:
        kind, value = word >> 12, word & 0xFFF
        mask, x, polarity = 0, base_x, base_polarity
        if kind == 0:
            y = value & 0x7FF
        elif kind == 2:
            mask, x, polarity = 1, value & 0x7FF, value >> 11
        elif kind == 3:
            base_x, base_polarity = value & 0x7FF, value >> 11
        elif kind == 4:
            mask, base_x = value, base_x + 12
        elif kind == 5:
            mask, base_x = value & 0xFF, base_x + 8
        elif kind == 6 and not 0 < low - value <= STUTTER_US:
            low = value
        elif kind == 8 and value != high & 0xFFF:
            high, low = _carry(value, high, 12), 0
        while mask:
            rows[0, count], rows[1, count] = high << 12 | low, x
            rows[2, count], rows[3, count] = y, polarity
            count, mask, x = count + (mask & 1), mask >> 1, x + 1
    state[0], state[1], state[2], state[3], state[4] = high, low, y, base_x, base_polarity
    return rows[:, :count]


@kernel
def decode_event_stream(data: np.ndarray, state: np.ndarray, flag_bits: int) -> np.ndarray:
    """DVS events have one bit of flags. ATIS events have two, and exposure ones are left out."""
    rows, count = np.empty((4, data.size // 5 + 1), np.int64), 0
    t_us, position, flags, address, _, _ = state
    longest_step, flag_mask = 0xFF >> flag_bits, (1 << flag_bits) - 1
    for byte in data:
        if position:
            address |= np.int64(byte) << 8 * (position - 1)
            position = (position + 1) % 5
            if not position and not (flag_bits == 2 and flags & 1):
                rows[0, count], rows[1, count] = t_us, address & 0xFFFF
                rows[2, count], rows[3, count] = address >> 16, flags >> flag_bits - 1
                count += 1
        elif byte >> flag_bits == longest_step:
            t_us += longest_step * (byte & flag_mask)
        else:
            t_us, position, flags, address = t_us + (byte >> flag_bits), 1, byte & flag_mask, 0
    state[0], state[1], state[2], state[3] = t_us, position, flags, address
    return rows[:, :count]

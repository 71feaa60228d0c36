"""Assignments that are written once and run many times.

In a small network, building a step's expressions takes longer than computing them. A formula reads
its tensors afresh each time that it is assigned, so it is built only once.
"""

import etlpy as etl


class Program:
    def __init__(self, device):
        self.device, self.assignments = device, []

    def tensor(self, shape):
        """Zeros. Images have their channels last in memory, where convolutions are fastest."""
        if len(shape) == 4:
            images, channels, *size = shape
            pixels = etl.zeros((images, *size, channels), "float32", device=self.device)
            return pixels.transpose(0, 3, 1, 2)
        return etl.zeros(shape, "float32", device=self.device)

    def assign(self, destinations, values):
        """Add a simultaneous assignment."""
        self.assignments.append((destinations, tuple(map(etl.formula, values))))

    def keep(self, value):
        """A tensor that every run fills with the value."""
        result = self.tensor(value.shape)
        self.assignments.append((result, etl.formula(value)))
        return result

    def run(self):
        for destination, value in self.assignments:
            etl.assign(destination, value)

"""From a graph and its destinations to finished work: select, fuse, schedule, run."""

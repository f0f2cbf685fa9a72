"""Simulators that are not Gymnasium envs, each behind one that is."""

"""Boards: what they hold, and the projects and bitstreams that put a build on one."""

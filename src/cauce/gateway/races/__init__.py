"""Races: several attempts at one task at once, of which a person keeps one."""

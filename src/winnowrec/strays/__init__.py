"""How likely each event is to be a stray: a click that says nothing about its user.

Applying a `Judge` needs no torch. `cleanness.events` trains one.
"""

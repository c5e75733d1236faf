"""`scripts/run --demo`: the real Superchat, with a scripted agent and a fake Discord. Not packaged."""

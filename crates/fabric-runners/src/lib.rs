//! Pi, Claude Code and Veda behind one conversation interface.

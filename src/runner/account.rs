//! Cells that reach a real account.

//! A terminal inside a cell.

//! `bisect`: the timeline of outcomes along one version axis.

mod result;

pub use result::{BisectResult, Boundary, Rate, Segment, Turn};

//! The one distinction that callers draw between failures: whose fault it is.

/// The user's input is wrong, so trying again cannot help. Every other error means that
/// something could not be run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

impl BadInput {
    /// Whether `error` was caused by bad input, under any amount of context.
    pub fn caused(error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some()
    }
}

/// Like `anyhow!`, for a [`BadInput`].
macro_rules! bad_input {
    ($($format:tt)*) => {
        anyhow::Error::new($crate::error::BadInput(format!($($format)*)))
    };
}
pub(crate) use bad_input;

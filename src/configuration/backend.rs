//! Where a configuration keeps its state.

use super::parse_leniently;
use crate::scenario::FilePath;

/// Whether the file puts the state anywhere but in the working folder.
pub fn has_remote_state(path: &FilePath, text: &str) -> bool {
    if !path.is_configuration() {
        return false;
    }
    let Some(root) = parse_leniently(path, text) else {
        return false;
    };
    root.under("terraform")
        .any(|block| match block.name.as_str() {
            "backend" => block.named("local").next().is_none(),
            "cloud" => true,
            _ => false,
        })
}

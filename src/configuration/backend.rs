//! Where a configuration keeps its state.

use super::{read_broken_hcl, read_data, read_hcl};
use crate::scenario::FilePath;

/// Whether the file puts the state anywhere but in the working folder.
pub fn has_remote_state(path: &FilePath, text: &str) -> bool {
    if !path.is_configuration() {
        return false;
    }
    let root = if path.as_str().ends_with(".json") {
        read_data(text)
    } else {
        read_hcl(text).unwrap_or_else(|| read_broken_hcl(text))
    };
    root.blocks("terraform")
        .any(|block| match block.key.as_str() {
            "backend" => block.value.get("local").is_none(),
            "cloud" => true,
            _ => false,
        })
}

//! Which public registry a provider comes from.

use crate::axis::{Component, Product};
use crate::scenario::Files;

/// The core whose registry serves `component` to `core`. That is its own, unless a configuration
/// file spells out the other's, as `source = "registry.terraform.io/acme/widget"` does for OpenTofu.
pub fn registry_of(component: &Component, core: Product, files: &Files) -> Product {
    let Component::Provider(id) = component else {
        return core;
    };
    let is_named = |other: &Product| {
        let address = format!("\"{}/{id}\"", other.registry());
        let texts = files.0.iter().filter(|(path, _)| path.is_configuration());
        texts
            .filter_map(|(_, file)| file.text())
            .any(|text| text.contains(other.registry()) && text.to_lowercase().contains(&address))
    };
    let mut others = Product::ALL.into_iter().filter(|other| *other != core);
    others.find(is_named).unwrap_or(core)
}

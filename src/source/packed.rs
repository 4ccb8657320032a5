//! Zips of providers, for a packed mirror.

use std::fs::File;

use anyhow::Result;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::store::{Blob, Fetched, Package, Store, ensure_intact};

/// `package` as a zip in which its executable is called `name`.
pub async fn packed(store: &Store, package: &Package, name: &str) -> Result<Blob> {
    let others = package
        .others
        .iter()
        .map(|(name, blob)| (name.to_string(), blob.clone()));
    let files: Vec<_> = others
        .chain([(name.to_owned(), package.main.clone())])
        .collect();
    let make = async |folder: std::path::PathBuf| {
        let write = move || {
            let path = folder.join("package.zip");
            let mut zip = ZipWriter::new(File::create(&path)?);
            // Deflating would cost seconds here and again in every cell's `init`.
            let options =
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            for (name, blob) in &files {
                zip.start_file(name, options.unix_permissions(0o755))?;
                std::io::copy(&mut File::open(&blob.path)?, &mut zip)?;
            }
            zip.finish()?;
            ensure_intact(files.iter().map(|(_, blob)| blob))?;
            Ok(Fetched::built(path))
        };
        tokio::task::spawn_blocking(write).await?
    };
    Ok(store
        .package(&format!("zip of {name} {}", package.main.digest), make)
        .await?
        .main)
}

//! The files of a cell's working folder.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::yaml::{Shorthand, as_text, deserialize_shorthand, is_default};

/// A relative path that stays inside the working folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FilePath(String);

impl FilePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The file's folder, which is empty for a file at the top.
    pub fn folder(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// Whether a core reads this file as part of a module.
    pub fn is_configuration(&self) -> bool {
        [".tf", ".tofu", ".tf.json", ".tofu.json"]
            .iter()
            .any(|end| self.0.ends_with(end))
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl FromStr for FilePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect_vec();
        let fault = if text.starts_with('/') || parts.contains(&"..") {
            "leaves the working folder: use a relative path without `..`"
        } else if text.contains('\\') {
            "has a backslash: separate folders with `/`"
        } else if parts.is_empty() || text.ends_with('/') || text.contains(char::is_control) {
            "is not a file's name"
        } else if text.len() > 1024 || parts.iter().any(|part| part.len() > 255) {
            "is too long for a file's name"
        } else {
            return Ok(Self(parts.join("/")));
        };
        Err(format!("`{text}` {fault}"))
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

as_text!(FilePath);

/// A file's bytes and mode.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct File {
    pub content: Arc<[u8]>,
    pub executable: bool,
}

impl File {
    pub fn plain(content: impl AsRef<[u8]>) -> Self {
        Self {
            content: content.as_ref().into(),
            executable: false,
        }
    }

    /// The content, if it is UTF-8.
    pub fn text(&self) -> Option<&str> {
        std::str::from_utf8(&self.content).ok()
    }

    /// The same file with other content.
    pub fn rewritten(&self, content: impl AsRef<[u8]>) -> Self {
        Self {
            content: content.as_ref().into(),
            executable: self.executable,
        }
    }
}

/// A file with a mode, or with content that is not text.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LongFile {
    #[serde(skip_serializing_if = "is_default")]
    content: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    base64: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    executable: bool,
}

impl Shorthand for File {
    type Long = LongFile;
    const EXPECTED: &'static str = "the file's text, or a map with `content` or `base64`";

    fn from_short(text: &str) -> Result<Self, String> {
        Ok(Self::plain(text))
    }

    fn from_long(long: LongFile) -> Result<Self, String> {
        let content = match (long.content, long.base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => BASE64_STANDARD
                .decode(encoded.split_whitespace().join(""))
                .map_err(|error| format!("`base64` does not decode: {error}"))?,
            _ => return Err("a file needs either `content` or `base64`".into()),
        };
        Ok(Self {
            content: content.into(),
            executable: long.executable,
        })
    }
}
deserialize_shorthand!(File);

impl Serialize for File {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.text() {
            Some(text) if !self.executable => out.serialize_str(text),
            text => LongFile {
                content: text.map(str::to_owned),
                base64: text
                    .is_none()
                    .then(|| BASE64_STANDARD.encode(&self.content)),
                executable: self.executable,
            }
            .serialize(out),
        }
    }
}

impl JsonSchema for File {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "File".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<LongFile>()] })
    }
}

/// Files to write and, where the value is null, to delete.
pub type FileChanges = IndexMap<FilePath, Option<File>>;

/// Files by path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Files(pub IndexMap<FilePath, File>);

impl Files {
    pub fn apply(&mut self, changes: &FileChanges) {
        self.0.retain(|path, _| changes.get(path) != Some(&None));
        let written = changes
            .iter()
            .filter_map(|(path, file)| Some((path.clone(), file.clone()?)));
        self.0.extend(written);
    }

    /// What turns `earlier` into these files.
    pub fn changes_since(&self, earlier: &Self) -> FileChanges {
        let deleted = earlier.0.keys().filter(|path| !self.0.contains_key(*path));
        let written = self
            .0
            .iter()
            .filter(|(path, file)| earlier.0.get(*path) != Some(file));
        deleted
            .map(|path| (path.clone(), None))
            .chain(written.map(|(path, file)| (path.clone(), Some(file.clone()))))
            .collect()
    }

    /// The `.tofu` files that Terraform would miss. One beside a `.tf` file of the same name only
    /// takes that file's place in OpenTofu.
    pub fn only_for_opentofu(&self) -> impl Iterator<Item = &FilePath> {
        let has = |name: String| self.0.contains_key(&FilePath(name));
        self.0.keys().filter(move |path| {
            let stem = path
                .0
                .strip_suffix(".tofu")
                .or(path.0.strip_suffix(".tofu.json"));
            stem.is_some_and(|stem| !has(format!("{stem}.tf")) && !has(format!("{stem}.tf.json")))
        })
    }

    /// The files that are text.
    pub fn texts(&self) -> impl Iterator<Item = (&FilePath, &str)> {
        self.0
            .iter()
            .filter_map(|(path, file)| Some((path, file.text()?)))
    }
}

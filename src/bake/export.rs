//! Writes a baked image as a folder that `docker build` takes on any machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use parse_dockerfile::Instruction;

use super::Baked;
use crate::disk;
use crate::image::{Base, Recipe};

impl Baked {
    /// Writes the Dockerfile and its files into `folder`, over any of the same names.
    pub fn export(&self, folder: &Path) -> Result<()> {
        let chain = std::iter::successors(Some(&self.recipe), |recipe| match &recipe.base {
            Base::Built(base) => Some(base),
            Base::Pulled(_) | Base::Unmanaged => None,
        });
        let chain = chain.collect_vec().into_iter().rev().collect_vec();
        for recipe in &chain {
            for (name, blob) in &recipe.context {
                write(&folder.join(name), 0o755, |path| {
                    fs::copy(&blob.path, path).map(drop)
                })?;
            }
            for (name, bytes) in &recipe.literals {
                write(&folder.join(name), 0o755, |path| fs::write(path, bytes))?;
            }
        }
        disk::replace(
            &folder.join("Dockerfile"),
            stages(&chain, self.base_digest.as_deref())?,
        )
    }
}

pub(super) fn write(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&Path) -> std::io::Result<()>,
) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        // Remove any existing file first, since it may be a link to another.
        fs::remove_file(path).ok();
        fill(path)?;
        fs::set_permissions(path, PermissionsExt::from_mode(mode))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// One multi-stage Dockerfile for recipes that are each built on the one before.
fn stages(chain: &[&Recipe], base_digest: Option<&str>) -> Result<String> {
    let (mut global, mut stages, mut previous) = (String::new(), String::new(), String::new());
    for (index, recipe) in chain.iter().enumerate() {
        let base = match &recipe.base {
            Base::Pulled(image) => Some(format!(
                "--platform={} {}:{}{}",
                recipe.platform,
                image.repository(),
                image.tag(),
                base_digest
                    .map(|digest| format!("@{digest}"))
                    .unwrap_or_default()
            )),
            Base::Built(_) => Some(previous),
            Base::Unmanaged => None,
        };
        let part = rewrite(
            &recipe.dockerfile,
            base.as_deref(),
            &format!("layer-{index}"),
        )
        .with_context(|| format!("cannot read the Dockerfile of {}", recipe.name))?;
        global += &part.header;
        stages += &format!("\n{}\n", part.stages.trim_end());
        previous = part.last_stage;
    }
    Ok(format!(
        "{global}# docker build -t repro . && docker run --rm --network none repro\n{stages}"
    ))
}

/// One recipe's Dockerfile, made ready to join with the others.
#[derive(Debug, PartialEq, Eq)]
struct Part {
    /// What stands before the first `FROM`. In the joined file it has to come before every `FROM`.
    header: String,
    stages: String,
    /// The name by which the next part refers to this one's result.
    last_stage: String,
}

/// Puts `base` in the place of the argument `BASE`, and names the last stage if it has no name.
fn rewrite(text: &str, base: Option<&str>, default_name: &str) -> Result<Part> {
    let parsed = parse_dockerfile::parse(text)?;
    let froms = parsed.stages().map(|stage| stage.from).collect_vec();
    let (first, last) = froms.first().zip(froms.last()).context("it has no FROM")?;
    let mut edits = Vec::new();
    for instruction in &parsed.instructions {
        match (instruction, base) {
            (Instruction::Arg(arg), Some(_))
                if arg.arguments.value.split('=').next() == Some("BASE") =>
            {
                let end = arg.arguments.span.end;
                let line_break = usize::from(text[end..].starts_with('\n'));
                edits.push((arg.arg.span.start..end + line_break, String::new()));
            }
            (Instruction::From(from), Some(base))
                if matches!(&*from.image.value, "$BASE" | "${BASE}") =>
            {
                edits.push((from.from.span.end..from.image.span.end, format!(" {base}")));
            }
            _ => {}
        }
    }
    let last_stage = match &last.as_ {
        Some((_, name)) => name.value.to_string(),
        None => {
            let end = last.image.span.end;
            edits.push((end..end, format!(" AS {default_name}")));
            default_name.to_owned()
        }
    };
    let split = first.from.span.start;
    let (mut header, mut stages) = (text[..split].to_owned(), text[split..].to_owned());
    // Edit from the end, so that the positions of the earlier edits stay right.
    edits.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    for (span, replacement) in edits {
        if span.start < split {
            header.replace_range(span, &replacement);
        } else {
            stages.replace_range(span.start - split..span.end - split, &replacement);
        }
    }
    Ok(Part {
        header,
        stages,
        last_stage,
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        "ARG BASE=a:1\nARG X\nFROM ${BASE}\n",
        "ARG X\n",
        "FROM b AS layer\n",
        "layer"
    )]
    #[case(
        "arg BASE\nfrom --platform=x \\\n  $BASE as mine\n",
        "",
        "from b as mine\n",
        "mine"
    )]
    #[case(
        "ARG BASE\nFROM c AS tools\nFROM $BASE\nRUN <<E\nFROM $BASE\nE\n",
        "",
        "FROM c AS tools\nFROM b AS layer\nRUN <<E\nFROM $BASE\nE\n",
        "layer"
    )]
    fn only_real_instructions_are_rewritten(
        #[case] text: &str,
        #[case] header: String,
        #[case] stages: String,
        #[case] last_stage: String,
    ) {
        let want = Part {
            header,
            stages,
            last_stage,
        };
        assert_eq!(rewrite(text, Some("b"), "layer").unwrap(), want);
    }
}

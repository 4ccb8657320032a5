//! What a cell's configuration uses: its types of resource, the arguments that it sets, and more.

use std::collections::{BTreeMap, BTreeSet};

use crate::axis::Profile;
use crate::configuration::{Node, parse};
use crate::matrix::Cell;
use crate::scenario::Action;
use crate::text::regex;

/// The blocks whose bodies a provider's schema describes.
const PROVIDER_BLOCKS: [&str; 4] = ["resource", "data", "ephemeral", "provider"];

/// The first two words of a block, such as `resource` and `aws_eip`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockType {
    pub keyword: &'static str,
    pub name: String,
}

/// What the files and steps of a cell use, over all its steps.
#[derive(Debug, Default)]
pub struct Usage {
    /// Each type of block, with the names of the arguments and nested blocks in it, at any depth.
    pub blocks: BTreeMap<BlockType, BTreeSet<String>>,
    /// The names of the provider functions that are called.
    pub functions: BTreeSet<String>,
    /// The text of each file, command and input.
    pub texts: BTreeSet<String>,
}

impl Usage {
    pub fn of(cell: &Cell, profile: Profile) -> Self {
        let mut usage = Self::default();
        for planned in cell.steps(profile) {
            for (path, text) in planned.files.texts() {
                let is_new = usage.texts.insert(text.to_owned());
                if is_new
                    && path.is_configuration()
                    && let Some(root) = parse(path, text)
                {
                    usage.add_blocks(&root);
                }
            }
            usage.texts.extend(planned.step.stdin.clone());
            usage.texts.insert(match &planned.step.action {
                Action::Core(line) => line.to_string(),
                Action::Shell(script) => script.clone(),
            });
        }
        for text in &usage.texts {
            let calls = regex!(r"provider::[\w-]+::(\w+)").captures_iter(text);
            usage.functions.extend(calls.map(|call| call[1].to_owned()));
        }
        usage
    }

    fn add_blocks(&mut self, root: &Node) {
        for keyword in PROVIDER_BLOCKS {
            for block in root.under(keyword) {
                let name = block.name.clone();
                let names = self.blocks.entry(BlockType { keyword, name }).or_default();
                // A provider block has one label, and the others have a second: their own name.
                let mut pending: Vec<&Node> = block.children().iter().collect();
                if keyword != "provider" {
                    pending = pending.into_iter().flat_map(Node::children).collect();
                }
                while let Some(node) = pending.pop() {
                    names.insert(node.name.clone());
                    pending.extend(node.children());
                }
            }
        }
    }
}

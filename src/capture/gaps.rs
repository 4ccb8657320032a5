//! Names what will keep a capture from running, and what to do about it.

use std::collections::BTreeSet;

use super::{Draft, remote_state};
use crate::configuration::{Node, NodeKind, join, parse};
use crate::scenario::{CommandLine, Scenario};
use crate::text::regex;

/// Adds a note for each gap in `draft`, whose one step is `line`.
pub(super) fn note(draft: &mut Draft, line: &CommandLine) {
    let evaluates = ["plan", "apply", "destroy", "refresh", "import", "console"];
    if !evaluates.contains(&line.subcommand()) {
        return;
    }
    let root_folder = join("", line.folder()).unwrap_or_default();
    let given = variables_with_values(&draft.scenario, line, &root_folder);
    let (mut notes, mut programs) = (Vec::new(), BTreeSet::new());
    for (path, text) in draft.scenario.files.texts() {
        if !path.is_configuration() {
            continue;
        }
        let Some(root) = parse(path, text) else {
            continue;
        };
        let is_root = path.folder() == root_folder;
        for variable in root.under("variable") {
            let name = &variable.name;
            let is_noted = draft
                .notes
                .iter()
                .any(|note| note.starts_with(&format!("TF_VAR_{name} ")));
            if is_root
                && variable.named("default").next().is_none()
                && !given.contains(name)
                && !is_noted
            {
                notes.push(format!(
                    "The variable {name} has no value, so the run will stop there. \
                     Add it to the command: -- plan -var {name}=VALUE"
                ));
            }
        }
        for block in remote_state::blocks(&root) {
            notes.extend(remote_state_note(block));
        }
        // Other blocks have a `command` too, for a container or a server.
        let external = root.named("data").flat_map(|data| data.named("external"));
        let resources = root.under("resource").flat_map(Node::children);
        let provisioners = resources.flat_map(|resource| resource.named("provisioner"));
        let local = provisioners.flat_map(|provisioner| provisioner.named("local-exec"));
        for block in external.chain(local).chain(root.named("provider")) {
            collect_programs(block, &mut programs);
        }
    }
    for program in programs {
        notes.push(format!(
            "The configuration runs {program}, which the built-in images lack. \
             Add an image that has it under `images` in matrix.yaml, and pass --set image=NAME."
        ));
    }
    draft.notes.extend(notes);
}

fn variables_with_values(scenario: &Scenario, line: &CommandLine, root: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for name in scenario.env.keys() {
        names.extend(name.as_str().strip_prefix("TF_VAR_").map(str::to_owned));
    }
    let arguments = line.parts().2;
    for argument in arguments {
        let assignment = regex!(r"^(?:--?var=)?([A-Za-z_][\w-]*)=").captures(argument);
        names.extend(assignment.map(|found| found[1].to_owned()));
    }
    let named = arguments
        .iter()
        .filter_map(|word| join(root, word.strip_prefix("-var-file=")?));
    let named: Vec<String> = named.collect();
    for (path, text) in scenario.files.texts() {
        let is_automatic = path.folder() == root
            && regex!(r"^(?:terraform|.*\.auto)\.tfvars(?:\.json)?$").is_match(path.name());
        if (is_automatic || named.iter().any(|name| name == path.as_str()))
            && let Some(file) = parse(path, text)
        {
            names.extend(file.children().iter().map(|value| value.name.clone()));
        }
    }
    names
}

fn remote_state_note(block: &Node) -> Option<String> {
    let copy = block.under("config").find_map(Node::text);
    if copy.is_some_and(|path| path.starts_with(remote_state::COPIES)) {
        return None;
    }
    let name = &block.name;
    let profile = block
        .under("config")
        .any(|setting| setting.name == "profile");
    let missing = if profile {
        "that state nor its AWS profile"
    } else {
        "that state nor a way to it"
    };
    Some(format!(
        "The remote state {name} cannot be read: a cell has neither {missing}. Where that state is \
         managed, run `terraform output -json > {name}.json`, and pass --remote-state {name}={name}.json"
    ))
}

/// The programs that `node` and the blocks in it start, and that a base image does not have.
fn collect_programs(node: &Node, programs: &mut BTreeSet<String>) {
    let written = match &node.kind {
        NodeKind::Children(children) => {
            for child in children {
                collect_programs(child, programs);
            }
            return;
        }
        NodeKind::Text(text, _) | NodeKind::Expression(text) => text,
    };
    if !matches!(node.name.as_str(), "program" | "interpreter" | "command") || !node.is_attribute {
        return;
    }
    let not_in_a_base = regex!(
        r#"(?m)(?:^|^\[\s*"|"-c",\s*"|[|;&(]\s*)\s*(?:/usr/(?:local/)?bin/(?:env )?)?(python[\d.]*|pip3?|node|npm|ruby|go|java|pwsh|powershell|aws|az|gcloud|kubectl|helm|docker|git|jq|yq|curl|zip|make|openssl|ansible[\w-]*)(?:["\s]|$)"#
    );
    programs.extend(
        not_in_a_base
            .captures_iter(written)
            .map(|found| found[1].to_owned()),
    );
}

//! Reads the stack trace of a Go panic, and finds the place in the program's own code.

use serde::{Deserialize, Serialize};

use crate::axis::Revision;
use crate::text::regex;

/// Deeper frames say nothing more about a panic.
const MAX_FRAMES: usize = 64;

/// One call in a stack trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// The import path, such as `github.com/hashicorp/terraform/internal/instances`.
    pub package: String,
    /// Such as `(*Expander).ResourceInstanceKeys`.
    pub function: String,
    /// The file's path on the machine that built the program.
    pub path: String,
    pub line: u32,
}

/// The innermost frame of a panic that is in the program's own code, and not in Go or a dependency.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrashSite {
    /// With its package's name, such as `instances.(*Expander).ResourceInstanceKeys`.
    pub function: String,
    /// The file's path in the repository.
    pub file: String,
    pub line: u32,
    /// That line on GitHub, at the version that crashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

/// The frames of the first panic in `text`, innermost first, without those that only report it.
pub fn read_stack(text: &str) -> Vec<Frame> {
    let Some(start) = regex!(r"goroutine\s+[0-9]+\s+\[running").find(text) else {
        return Vec::new();
    };
    let rest = &text[start.end()..];
    let end = regex!(r"created\s+by\s|goroutine\s+[0-9]+\s+\[").find(rest);
    let trace = &rest[..end.map_or(rest.len(), |end| end.start())];

    // A diagnostic wraps its text, so a frame is known by its parts and not by its lines.
    let location = regex!(r"(\S+\.(?:go|s)):([0-9]{1,9})");
    let call =
        regex!(r"\s(?:(panic)|((?:[\w.~%-]+/)*[\w%-]+)\.((?:\(\*?[^()\s]+\)\.)?[^()\s]+))\(");
    let mut frames = Vec::new();
    let mut read_up_to = 0;
    for place in location.captures_iter(trace) {
        let span = place.get_match().range();
        let before = &trace[read_up_to..span.start];
        read_up_to = span.end;
        let Some(call) = call.captures(before) else {
            continue;
        };
        if call.get(1).is_some() {
            // The frames so far are those of the handler that caught the panic.
            frames.clear();
        } else if frames.len() < MAX_FRAMES {
            frames.push(Frame {
                package: call[2].replace("%2e", "."),
                function: call[3].to_owned(),
                path: place[1].to_owned(),
                line: place[2].parse().unwrap_or_default(),
            });
        }
    }
    frames
}

impl Frame {
    /// Whether it is in the program's main module.
    pub fn is_in_main_module(&self) -> bool {
        let host = self.package.split('/').next().unwrap_or_default();
        let is_standard_library = !host.contains('.') && host != "main" && !self.names_provider();
        let is_dependency = self.path.contains("@v") || self.path.contains("/vendor/");
        !is_standard_library && !is_dependency
    }

    /// Some providers call their module just `terraform-provider-NAME`.
    fn names_provider(&self) -> bool {
        self.package.starts_with("terraform-provider-")
    }

    /// Splits the package into its repository, such as `github.com/a/b`, and its folder there.
    fn repository_and_folder(&self) -> (&str, &str) {
        let module = regex!(r"^([^/]*\.[^/]*/[^/]+/[^/]+|[^/]+)(?:/v[0-9]+)?(?:/(.*))?$");
        match module.captures(&self.package) {
            Some(parts) => {
                let part = |index| parts.get(index).map_or("", |part| part.as_str());
                (part(1), part(2))
            }
            None => ("", ""),
        }
    }

    /// The file's path in its repository.
    pub fn file(&self) -> String {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        match self.repository_and_folder() {
            (_, "") => name.to_owned(),
            (_, folder) => format!("{folder}/{name}"),
        }
    }

    /// The name of the declared function or method, without its receiver and its closures.
    pub fn declared_name(&self) -> &str {
        let is_generated = |part: &str| {
            part.is_empty()
                || regex!(r"^(?:(?:func|gowrap|deferwrap)?[0-9]+|\]|glob)$").is_match(part)
        };
        let mut parts = self.function.rsplit('.');
        let name = parts.find(|part| !is_generated(part)).unwrap_or_default();
        name.trim_end_matches('[')
    }
}

impl CrashSite {
    /// The site of the first panic in `text`. `revision_of` gives the version that ran of the
    /// program whose repository has some name, such as `terraform-provider-tls`.
    pub fn find<'a>(
        text: &str,
        revision_of: impl FnOnce(&str) -> Option<&'a Revision>,
    ) -> Option<Self> {
        let frames = read_stack(text);
        let frame = frames.iter().find(|frame| frame.is_in_main_module())?;
        let (repository, _) = frame.repository_and_folder();
        let (file, line) = (frame.file(), frame.line);
        let on_github = regex!(r"^github\.com/[\w.-]+/([\w.-]+)$").captures(repository);
        let reference = on_github.and_then(|name| revision_of(&name[1])?.git_reference());
        let package_name = frame.package.rsplit('/').next().unwrap_or_default();
        Some(Self {
            function: format!("{package_name}.{}", frame.function),
            link: reference.map(|at| format!("https://{repository}/blob/{at}/{file}#L{line}")),
            file,
            line,
        })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const HANDLED: &str = "panic: boom
goroutine 44 [running]:
runtime/debug.Stack()
\t/go/src/runtime/debug/stack.go:24 +0x5e
github.com/acme/core/internal/logging.PanicHandler()
\t/work/internal/logging/panic.go:84 +0x18b
panic({0x2e73ce0?, 0xc000aae5b0?})
\t/go/src/runtime/panic.go:770 +0x132
github.com/acme/values/cty.Value.Get(...)
\t/go/pkg/mod/github.com/acme/values@v1.15.1/cty/value.go:141
github.com/acme/core/internal/graph.(*Walker).Visit.func2({0xc00067e4b0?,
0x0})
\t/work/internal/graph/walk.go:448
+0x20d
created by github.com/acme/core/internal/graph.Start in goroutine 1
\t/work/internal/graph/start.go:9 +0x1
";

    const TRIMMED_PATHS: &str = "goroutine 7 [running]:
crypto/rand.Int({0x1, 0x2}, 0x3)
\tcrypto/rand/util.go:64 +0x279
github.com/acme/terraform-provider-dice/v2/internal/dice.Roll[...](0x0)
\tgithub.com/acme/terraform-provider-dice/v2/internal/dice/roll.go:94 +0x9e

goroutine 1 [select]:
main.main()
\t./main.go:3 +0x1
";

    #[rstest]
    #[case(
        HANDLED,
        "core",
        "graph.(*Walker).Visit.func2",
        "Visit",
        "internal/graph/walk.go#L448"
    )]
    #[case(
        TRIMMED_PATHS,
        "terraform-provider-dice",
        "dice.Roll[...]",
        "Roll",
        "internal/dice/roll.go#L94"
    )]
    fn the_site_is_the_first_frame_of_the_programs_own_code(
        #[case] text: &str,
        #[case] repository: &str,
        #[case] function: &str,
        #[case] declared: &str,
        #[case] place: &str,
    ) {
        let revision: Revision = "1.2.3".parse().unwrap();
        let site = CrashSite::find(text, |name| (name == repository).then_some(&revision)).unwrap();
        assert_eq!(site.function, function);
        assert_eq!(
            site.link.unwrap(),
            format!("https://github.com/acme/{repository}/blob/v1.2.3/{place}")
        );
        let frames = read_stack(text);
        assert_eq!(frames.len(), 2);
        assert_eq!(frames[1].declared_name(), declared);
    }

    #[test]
    fn a_local_build_gets_no_link() {
        let revision: Revision = "./build".parse().unwrap();
        let site = CrashSite::find(HANDLED, |_| Some(&revision)).unwrap();
        assert_eq!((site.line, site.link), (448, None));
    }
}

//! A scenario that is written loads back as it was, whatever its files hold.

use proptest::prelude::*;
use tfrepro::scenario::{CommandLine, File, Scenario, Step};

const TEXT: &str = r#"(\r\n|\n|\n\n|\r| |  |\t|é|語|😀|\x{feff}|\x{85}|\x{2028}|\x{a0}|\x00|\x1b|\x7f|#|: |- |---|\.\.\.|\||>|"|'|\\|\{|\}|&a|\*a|!|%|~|<<|null|true|No|1\.10|007|0x1f|1e3|\.inf|[a-z]{1,9}){0,12}"#;

proptest! {
    #![proptest_config(crate::seeded(600))]

    #[test]
    fn any_content_survives(text in TEXT, name in "[a-z0-9é ~:#&*.-]{0,5}[a-z0-9]", bytes: Vec<u8>, executable: bool) {
        let mut scenario = Scenario { title: Some(text.clone()), ..Scenario::default() };
        scenario.files.0.insert(name.parse().unwrap(), File { executable, ..File::plain(&text) });
        scenario.files.0.insert("B/bytes".parse().unwrap(), File::plain(bytes));
        let word = text.replace('\0', "");
        scenario.env.insert("X".parse().unwrap(), word.parse().unwrap());
        let mut step = Step::core(CommandLine::of(["plan".to_owned(), format!("-var=x={word}")]));
        step.files.insert(name.parse().unwrap(), Some(File::plain(&text)));
        scenario.steps.push(step);
        let yaml = scenario.to_yaml().unwrap();
        let loaded = Scenario::parse(&yaml, "s.yaml").map_err(|error| TestCaseError::fail(format!("{error}\n{yaml:?}")))?;
        prop_assert!(loaded == scenario, "{yaml:?}");
    }
}

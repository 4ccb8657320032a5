//! The parsers that read what a cell or a stranger wrote, each with inputs to start from.

mod executable;
mod network;
mod text;

/// One parser.
pub struct Target {
    pub seeds: Vec<Vec<u8>>,
    pub case: Case,
}

/// Parses one input, and says whether it got past the first checks.
type Case = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

impl Target {
    fn new<S: Into<Vec<u8>>>(
        seeds: impl IntoIterator<Item = S>,
        case: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            seeds: seeds.into_iter().map(Into::into).collect(),
            case: Box::new(case),
        }
    }

    pub fn named(name: &str) -> Self {
        match name {
            "what_a_core_prints" => text::what_a_core_prints(),
            "issue_texts" => text::issue_texts(),
            "scenarios" => text::scenarios(),
            "go_build_information" => executable::go_build_information(),
            "agent_frames" => network::agent_frames(),
            "dns_queries" => network::dns_queries(),
            "client_hellos" => network::client_hellos(),
            _ => panic!("there is no target called {name}"),
        }
    }
}

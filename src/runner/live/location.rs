//! Where a local state lies.

pub const STATE: &str = "terraform.tfstate";
/// The variable that chooses a workspace, whichever is selected.
pub const WORKSPACE: &str = "TF_WORKSPACE";
const DEFAULT: &str = "default";

/// The options that choose a core's folder, such as `-chdir=app`.
pub type Folder = Vec<String>;

/// One workspace of one folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StateLocation {
    pub folder: Folder,
    pub workspace: String,
}

impl StateLocation {
    pub fn new(folder: &Folder, workspace: &str) -> Self {
        let workspace = Some(workspace.trim())
            .filter(|name| !name.is_empty())
            .unwrap_or(DEFAULT);
        Self {
            folder: folder.clone(),
            workspace: workspace.to_owned(),
        }
    }

    pub fn state(&self) -> String {
        match &*self.workspace {
            DEFAULT => self.path(STATE),
            name => self.path(&format!("{STATE}.d/{name}/{STATE}")),
        }
    }

    /// The file that names the folder's selected workspace.
    pub fn selection(&self) -> String {
        self.path(".terraform/environment")
    }

    fn path(&self, name: &str) -> String {
        let inner = self
            .folder
            .iter()
            .find_map(|option| option.strip_prefix("-chdir="));
        format!("{}/{name}", inner.unwrap_or("."))
    }
}

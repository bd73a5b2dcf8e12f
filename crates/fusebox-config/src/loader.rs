use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::Findings;
use crate::origin::Source;
use crate::read::{self, Node};
use crate::{Config, InvalidConfig, Level, Origin, bind, resolve};

/// The sources of a configuration. Later ones override earlier ones, key by key.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Loader {
    inputs: Vec<Input>,
}

#[derive(Clone, Debug)]
enum Input {
    File(PathBuf),
    Text { name: String, text: String },
    Setting { name: String, key: String, value: String },
}

impl Loader {
    /// A loader with no sources.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file. It is read at each [`load`](Self::load).
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        self.with(Input::File(path.into()))
    }

    /// Adds text, as if it were a file called `name`.
    pub fn text(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.with(Input::Text { name: name.into(), text: text.into() })
    }

    /// Adds one value, such as `fusebox.listen`. Diagnostics call its source `name`.
    pub fn set(self, name: &str, key: &str, value: impl Into<String>) -> Self {
        self.with(Input::Setting { name: name.into(), key: key.into(), value: value.into() })
    }

    fn with(mut self, input: Input) -> Self {
        self.inputs.push(input);
        self
    }

    /// Reads and checks every source. All the findings come at once.
    pub fn load(&self) -> Result<Config, InvalidConfig> {
        let mut findings = Findings::default();
        let mut roots = Vec::new();
        for (index, input) in self.inputs.iter().enumerate() {
            roots.extend(input.read(index + 1, &mut findings));
        }
        let bound = bind::bind(&roots, &mut findings);
        let mut config = resolve::resolve(bound, &mut findings);
        config.diagnostics = findings.finish();
        if config.diagnostics.iter().any(|diagnostic| diagnostic.level == Level::Error) {
            return Err(InvalidConfig { diagnostics: config.diagnostics });
        }
        Ok(config)
    }
}

impl Input {
    fn read(&self, rank: usize, findings: &mut Findings) -> Vec<Node> {
        let source = |path: &Path| {
            let folder = path.parent().unwrap_or(Path::new("")).into();
            Arc::new(Source { name: path.display().to_string(), folder, rank })
        };
        match self {
            Self::File(path) => read::file(path, &source(path), findings),
            Self::Text { name, text } => {
                read::bytes(text.as_bytes(), &source(name.as_ref()), findings)
            }
            Self::Setting { name, key, value } => {
                let origin = Origin::of(&source(name.as_ref()));
                Node::at(key, &origin, Some(value.as_str().into()), Vec::new())
                    .into_iter()
                    .collect()
            }
        }
    }
}

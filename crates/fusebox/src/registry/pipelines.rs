//! Pipelines from the names in a registry.

use std::sync::OnceLock;

use super::{Registry, RegistryError};
use crate::pipeline::{PipelineBuilder, with_stages};
use crate::{Pattern, PatternKind, Pipeline};

static INSTALLED: OnceLock<Registry> = OnceLock::new();

macro_rules! define_names {
    ($($pattern:ident $field:ident),*) => {
        /// Which of a registry's instances make up a pipeline.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Names<'a> {
            /// For each stage that is not named below, the instance of this name, if there is one.
            pub name: Option<&'a str>,
            $(
                #[doc = concat!("The name of its [`", stringify!($pattern), "`](crate::", stringify!($pattern), ").")]
                pub $field: Option<&'a str>,
            )*
        }

        impl<'a> Names<'a> {
            /// No stages.
            pub const NONE: Self = Self { name: None, $($field: None),* };

            /// The name of one stage, or `None` if `kind` is not one of [`PatternKind::STAGES`].
            pub fn stage_mut(&mut self, kind: PatternKind) -> Option<&mut Option<&'a str>> {
                let mut stages = [$((PatternKind::$pattern, &mut self.$field)),*].into_iter();
                stages.find_map(|(stage, name)| (stage == kind).then_some(name))
            }
        }

        impl Assembly<'_> {
            fn add_all(&mut self, names: &Names<'_>) -> Result<(), RegistryError> {
                $(self.add(names.$field, PipelineBuilder::$field)?;)*
                Ok(())
            }
        }
    };
}

with_stages!(define_names);

impl Registry {
    /// A pipeline of the retry, breaker, rate limiter, time limiter and bulkhead of this name: those
    /// that exist, of which there must be at least one.
    pub fn pipeline(&self, name: &str) -> Result<Pipeline, RegistryError> {
        self.pipeline_of(&Names {
            name: Some(name),
            ..Names::NONE
        })
    }

    /// A pipeline with a name for each stage. Every name must be known.
    pub fn pipeline_of(&self, names: &Names<'_>) -> Result<Pipeline, RegistryError> {
        let builder = Pipeline::builder().order(self.contents.read().order.clone());
        let mut assembly = Assembly {
            registry: self,
            builder,
            shared: names.name,
            is_shared_known: false,
        };
        assembly.add_all(names)?;
        match names.name {
            Some(name) if !assembly.is_shared_known => Err(RegistryError::NoPolicy(name.into())),
            _ => Ok(assembly.builder.build()),
        }
    }

    /// Sets the [order](PipelineBuilder::order) of the pipelines that it makes from now on.
    pub fn set_order(&self, outermost_first: impl IntoIterator<Item = PatternKind>) {
        self.contents.write().order = outermost_first.into_iter().collect();
    }

    /// Makes it the registry in which the attribute macro looks names up. A process has one.
    pub fn install(&self) -> Result<(), RegistryError> {
        INSTALLED
            .set(self.clone())
            .map_err(|_| RegistryError::AlreadyInstalled)
    }

    /// The registry that was [installed](Self::install).
    pub fn installed() -> Result<&'static Self, RegistryError> {
        INSTALLED.get().ok_or(RegistryError::NotInstalled)
    }
}

struct Assembly<'a> {
    registry: &'a Registry,
    builder: PipelineBuilder,
    shared: Option<&'a str>,
    is_shared_known: bool,
}

impl Assembly<'_> {
    fn add<P: Pattern>(
        &mut self,
        own_name: Option<&str>,
        add: fn(PipelineBuilder, P) -> PipelineBuilder,
    ) -> Result<(), RegistryError> {
        let shared = self.shared.and_then(|name| self.registry.get(name).ok());
        self.is_shared_known |= shared.is_some();
        if let Some(pattern) = own_name
            .map(|name| self.registry.get(name))
            .transpose()?
            .or(shared)
        {
            self.builder = add(std::mem::take(&mut self.builder), pattern);
        }
        Ok(())
    }
}

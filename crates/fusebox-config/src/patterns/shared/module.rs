//! What a pattern declares in order to be configured from files.

use fusebox::{Pattern, PatternKind};

use super::{ErrorTypes, Policy};
use crate::bind::kind::{INTEGER, WORD_MAP, named, unused};
use crate::bind::{Block, Key, Keys, List, NameOrBlock, Value, ValueType, key};
use crate::diagnostic::Findings;

/// A pattern whose settings are built from a block of keys.
pub(crate) trait Configurable: Pattern {
    /// Builds a policy's settings. Returns `None` if a value is invalid, which has been reported.
    fn build(policy: &Policy, context: &mut Context<'_>) -> Option<Self::Settings>;

    /// Says what a policy with these settings will do, in one plain sentence.
    fn sentence(settings: &Self::Settings) -> String;
}

/// What [`Configurable::build`] needs besides the policy.
pub(crate) struct Context<'a> {
    pub(crate) error_types: ErrorTypes<'a>,
    pub(crate) findings: &'a mut Findings,
}

/// A pattern's part of a file, which Resilience4j calls a module. Start one with [`module!`].
#[derive(Debug)]
pub(crate) struct Module {
    /// The module's key under `resilience4j` or `fusebox`.
    pub(crate) key: Key<Block>,
    pub(crate) pattern: PatternKind,
    /// The keys of one config or instance.
    pub(crate) policy_keys: Keys,
    /// The module's `…AspectOrder`.
    pub(crate) order: Option<&'static Key>,
    /// How routes and consumers use the pattern. Each of `PatternKind::STAGES` must have this.
    pub(crate) stage: Option<Stage>,
    /// The keys that list error types or Java classes.
    pub(crate) error_lists: &'static [Key<List>],
    pub(crate) parent: Parent,
    /// Adjusts a block and its parent, just before the block inherits.
    pub(crate) before_inherit: fn(child: &mut Block, parent: &mut Block),
    /// Adjusts an inline block that has no parent, and the policy that its owner would have had,
    /// just before the block takes its other keys from that policy.
    pub(crate) before_complete: fn(inline: &mut Block, base: &mut Block),
    /// Fills in the defaults, where the keys' own defaults are not enough.
    pub(crate) fill_defaults: Option<FillDefaults>,
}

impl Module {
    /// The pattern's place in a pipeline, from the module's block. Lower is further out.
    pub(crate) fn place(&self, written: &Block) -> Option<i32> {
        let order = self.order?;
        let place = written
            .setting(*order)
            .and_then(|place| i32::read(&place.value));
        place.or_else(|| i32::read(&order.default?()))
    }
}

type FillDefaults = fn(Vec<&mut Block>, &mut Findings);

/// What a block with no `baseConfig` inherits from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parent {
    /// Configs and instances alike inherit from `configs.default`.
    DefaultConfig,
    /// An instance inherits from the config of its own name, or else from `configs.default`. A
    /// config inherits nothing.
    Namesake,
}

/// How routes and consumers use a pattern as a stage of their pipelines.
#[derive(Debug)]
pub(crate) struct Stage {
    /// The key under a route or a consumer.
    pub(crate) key: Key<NameOrBlock>,
    pub(crate) route: Usage,
    pub(crate) consumer: Usage,
}

/// What has a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Route,
    Consumer,
}

/// How one kind of [`Owner`] uses a stage.
#[derive(Debug)]
pub(crate) struct Usage {
    /// The description of the stage's key.
    pub(crate) about: &'static str,
    /// The policy of an owner that names none.
    pub(crate) built_in: Option<fn() -> Block>,
    /// What an inline block starts from: the built-in policy, or what is nearest to having none.
    pub(crate) base: fn() -> Block,
    /// Defaults for whichever policy the owner uses, which take the place of the keys' own.
    pub(crate) defaults: Option<fn() -> Block>,
}

impl Stage {
    pub(crate) const fn usage(&self, owner: Owner) -> &Usage {
        match owner {
            Owner::Route => &self.route,
            Owner::Consumer => &self.consumer,
        }
    }
}

impl Usage {
    /// A stage that an owner has only if the file gives it one.
    pub(crate) const fn new(about: &'static str) -> Self {
        Self {
            about,
            built_in: None,
            base: Block::default,
            defaults: None,
        }
    }

    pub(crate) const fn built_in(mut self, policy: fn() -> Block) -> Self {
        self.built_in = Some(policy);
        self.base(policy)
    }

    pub(crate) const fn base(mut self, base: fn() -> Block) -> Self {
        self.base = base;
        self
    }

    pub(crate) const fn defaults(mut self, defaults: fn() -> Block) -> Self {
        self.defaults = Some(defaults);
        self
    }
}

// `module!` gives these two the keys of each module's policies.
pub(crate) const CONFIGS: Key<Block> =
    key("configs", named(&[]), "Settings for instances to inherit.");
pub(crate) const INSTANCES: Key<Block> = key("instances", named(&[]), "The instances, by name.");
pub(crate) const TAGS: Key<Block> =
    key("tags", WORD_MAP, "Labels for the metrics of its instances.");
pub(crate) const METRICS: Key = key(
    "metrics",
    unused("every module's metrics are exported, under their current names"),
    "",
);

/// Most modules' other name for [`INSTANCES`].
pub(crate) const BACKENDS: &str = "backends";

/// Declares a module's `…AspectOrder`.
pub(crate) const fn aspect_order(name: &'static str, default: fn() -> Value) -> Key {
    let about = "The pattern's place in a pipeline; lower is further out.";
    key(name, INTEGER, about).with_default(default).untyped()
}

/// A [`Module`] with the usual inheritance and defaults, that is not a stage.
///
/// Its arguments are the module's key, its pattern, the keys of a policy, and optionally another
/// name for `instances`, and the name and default of its `…AspectOrder`.
macro_rules! module {
    (
        $name:literal, $pattern:expr, $keys:expr
        $(, alias $alias:expr)? $(, order $order:literal = $place:literal)?
    ) => {{
        use $crate::bind::{Key, Keys, key, kind};
        use $crate::patterns::shared::module as parts;

        const ORDER: &[Key] = &[$(
            parts::aspect_order($order, || $crate::bind::Value::Number(f64::from($place)))
        )?];
        const MODULE_KEYS: Keys = &[&[
            parts::CONFIGS.with_type(kind::named($keys)).untyped(),
            parts::INSTANCES.with_type(kind::named($keys))$(.alias($alias))?.untyped(),
            parts::TAGS.untyped(),
            parts::METRICS,
        ], ORDER];
        parts::Module {
            key: key($name, kind::block(MODULE_KEYS), ""),
            pattern: $pattern,
            policy_keys: $keys,
            order: ORDER.first(),
            stage: None,
            error_lists: &[],
            parent: parts::Parent::DefaultConfig,
            before_inherit: |_, _| {},
            before_complete: |_, _| {},
            fill_defaults: None,
        }
    }};
}

pub(crate) use module;

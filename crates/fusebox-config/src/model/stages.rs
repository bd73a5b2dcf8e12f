//! Which policy a route or a consumer has for each stage of its pipeline.

use std::fmt;

use fusebox::{Names, PatternKind};

use super::hystrix;
use super::modules::{Modules, index_of};
use crate::bind::{Block, Key, NameOrBlock, Reference};
use crate::diagnostic::Findings;
use crate::location::Location;
use crate::patterns::MODULES;
use crate::patterns::shared::keys::SHOWS_HEALTH;
use crate::patterns::shared::{DEFAULT_CONFIG, Owner, Policies, Policy, Root, Stage};

const STAGE_COUNT: usize = PatternKind::STAGES.len();

/// The names of a route's or a consumer's policies: at most one for each of
/// [`PatternKind::STAGES`].
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PolicyNames([Option<String>; STAGE_COUNT]);

impl PolicyNames {
    /// The name of the policy for one stage, if there is one.
    pub fn get(&self, stage: PatternKind) -> Option<&str> {
        self.iter()
            .find_map(|(kind, name)| (kind == stage).then_some(name))
    }

    /// The names as [`Registry::pipeline_of`](fusebox::Registry::pipeline_of) takes them.
    pub fn as_names(&self) -> Names<'_> {
        let mut names = Names::NONE;
        for (stage, name) in self.iter() {
            if let Some(slot) = names.stage_mut(stage) {
                *slot = Some(name);
            }
        }
        names
    }

    pub(super) fn set(&mut self, stage: PatternKind, name: Option<&str>) {
        if let Some(index) = PatternKind::STAGES.iter().position(|kind| *kind == stage) {
            self.0[index] = name.map(String::from);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (PatternKind, &str)> {
        let names = PatternKind::STAGES.into_iter().zip(&self.0);
        names.filter_map(|(stage, name)| Some((stage, name.as_deref()?)))
    }
}

impl fmt::Debug for PolicyNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Each of [`PatternKind::STAGES`], with its module's index. A stage with no module does not compile.
const STAGES: [(usize, &Stage); STAGE_COUNT] = {
    const fn find(pattern: PatternKind) -> (usize, &'static Stage) {
        let index = index_of(pattern);
        let stage = MODULES[index].stage.as_ref();
        (index, stage.expect("a stage's module must have a `stage`"))
    }

    let mut stages = [find(PatternKind::STAGES[0]); _];
    let mut index = 1;
    while index < STAGE_COUNT {
        stages[index] = find(PatternKind::STAGES[index]);
        index += 1;
    }
    stages
};

pub(crate) const ROUTE_KEYS: [Key; STAGE_COUNT] = stage_keys(Owner::Route);
pub(super) const CONSUMER_KEYS: [Key; STAGE_COUNT] = stage_keys(Owner::Consumer);

/// An owner's key for each stage: the breaker's first, and then the others in the stages' order.
const fn stage_keys(owner: Owner) -> [Key; STAGE_COUNT] {
    let mut keys = [STAGES[0].1.key.untyped(); _];
    let mut next = 1;
    let mut index = 0;
    while index < STAGE_COUNT {
        let (_, stage) = STAGES[index];
        let key = stage.key.about(stage.usage(owner).about).untyped();
        if matches!(PatternKind::STAGES[index], PatternKind::Breaker) {
            keys[0] = key;
        } else {
            keys[next] = key;
            next += 1;
        }
        index += 1;
    }
    keys
}

/// Gives routes and consumers their policies, and declares those that are theirs alone.
pub(super) struct Assigner<'a> {
    pub(super) modules: &'a mut Modules,
    /// Hystrix's commands, which bring their limits with them.
    pub(super) commands: &'a Block,
}

impl Assigner<'_> {
    /// Finds the shared instances that `owners` name, or that their own names imply.
    ///
    /// Call this for all owners first, so that no private policy takes a name that one asks for.
    pub(super) fn find_shared(
        &mut self,
        owner: Owner,
        owners: &mut Block,
        findings: &mut Findings,
    ) {
        for (name, block, _) in owners.blocks_mut() {
            let is_command = self.commands.named(name).is_some();
            for (index, stage) in STAGES {
                let policies = &mut self.modules.all_mut()[index];
                if block.has(stage.key) {
                    find_named(block, stage.key, policies, findings);
                } else if is_implied(policies) {
                    policies.find(name);
                } else if let Some(namesake) = implied_namesake(owner, name, policies) {
                    block.set(stage.key, Reference::Name(name), namesake.location.clone());
                    policies.find(name);
                } else if !is_command {
                    report_unused_namesake(owner, name, stage.key, policies, findings);
                }
            }
        }
    }

    /// Gives an owner that has a Hystrix command's breaker the limits of that command too.
    pub(super) fn follow_command(&mut self, name: &str, owner: &mut Block) {
        hystrix::follow_command(name, owner, self.commands, self.modules);
    }

    /// Chooses an owner's policies, and leaves their names in its block, as `check` shows them.
    pub(super) fn assign(
        &mut self,
        owner: Owner,
        name: &str,
        block: &mut Block,
        findings: &mut Findings,
    ) -> PolicyNames {
        PolicyNames(STAGES.map(|(index, stage)| {
            let policies = &mut self.modules.all_mut()[index];
            let usage = stage.usage(owner);
            let location = block.location(stage.key);
            let policy = match block.get(stage.key) {
                Some(Reference::Name(shared)) => shared.into(),
                Some(Reference::Inline(inline)) => {
                    let base = implied_namesake(owner, name, policies)
                        .map_or_else(usage.base, |namesake| namesake.block.clone());
                    let own = policies.completed(inline, base);
                    policies.declare_private(name, &own, &location, findings)
                }
                None if is_implied(policies) && policies.find(name) => name.into(),
                None if is_implied(policies) && policies.configs.contains_key(DEFAULT_CONFIG) => {
                    policies.declare_private(
                        name,
                        &Block::default(),
                        &Location::default(),
                        findings,
                    )
                }
                None => policies.declare_built_in(name, usage.built_in?()),
            };
            if let Some(defaults) = usage.defaults {
                policies.default_to(&policy, &defaults());
            }
            if policies.module.pattern == PatternKind::Breaker && policies.is_private(&policy) {
                policies.default_to(&policy, &Block::default().with(SHOWS_HEALTH, true));
            }
            block.set(stage.key, Reference::Name(&policy), location);
            Some(policy.into())
        }))
    }
}

/// Whether an owner that names no policy gets the one of its own name, or else `configs.default`.
fn is_implied(policies: &Policies) -> bool {
    policies.module.pattern == PatternKind::Breaker
}

/// The policy of an owner's own name, if the owner gets it without naming it.
///
/// Of those under `resilience4j`, that is only a breaker: the application may apply the others
/// itself, and a call would then be retried or limited twice.
fn implied_namesake<'a>(owner: Owner, name: &str, policies: &'a Policies) -> Option<&'a Policy> {
    let applies =
        is_implied(policies) || (owner == Owner::Route && policies.is_under_fusebox(name));
    policies
        .named(name)
        .filter(|_| applies && !policies.is_private(name))
}

fn find_named(
    owner: &Block,
    key: Key<NameOrBlock>,
    policies: &mut Policies,
    findings: &mut Findings,
) {
    if let Some(Reference::Name(name)) = owner.get(key)
        && !policies.find(name)
    {
        let location = owner.location(key);
        let pattern = policies.module.pattern;
        findings.error(
            &location,
            format!("no {pattern} named `{}` is declared", location.shown()),
        );
    }
}

fn report_unused_namesake(
    owner: Owner,
    name: &str,
    key: Key<NameOrBlock>,
    policies: &Policies,
    findings: &mut Findings,
) {
    let pattern = policies.module.pattern;
    if owner == Owner::Route
        && let Some(namesake) = policies.named(name)
        && namesake.root == Some(Root::Resilience4j)
    {
        let message = format!(
            "the route `{name}` does not use the {pattern} of its name, since one under \
             `resilience4j` may be the application's own; add `{key}: {name}` if it should"
        );
        findings.warning(&namesake.location, message);
    } else if let Some(namesake) = policies.instances.get(name) {
        let message = format!(
            "`{name}` does not use the {pattern} of its name; add `{key}: {name}` if it should"
        );
        findings.note(&namesake.location, message);
    }
}

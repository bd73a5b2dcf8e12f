//! One pattern's policies by name, behind a trait that hides which pattern it is.

use std::collections::BTreeMap;

use fusebox::{Keyed, Pattern, Registry, RegistryError, keyed};

use crate::patterns::shared::Configurable;
use crate::patterns::shared::keyed::KeyedPolicy;

pub(super) trait PolicyMap {
    fn contains(&self, name: &str) -> bool;

    /// The sentence that `check` prints for a policy.
    fn sentence(&self, name: &str) -> Option<String>;

    /// Makes each policy in `registry`, or reconfigures the one that is there.
    fn configure(&self, registry: &Registry) -> Result<(), RegistryError>;

    /// Removes from `registry` the policies that `kept` lacks.
    fn remove_all_but(&self, kept: &dyn PolicyMap, registry: &Registry);
}

pub(super) fn plain<P: Configurable>(
    policies: &BTreeMap<String, P::Settings>,
) -> Box<dyn PolicyMap + '_> {
    Box::new(Typed::<P, _> {
        policies,
        settings: Clone::clone,
        sentence: P::sentence,
    })
}

pub(super) fn keyed<P>(
    policies: &BTreeMap<String, KeyedPolicy<P::Settings>>,
) -> Box<dyn PolicyMap + '_>
where
    Keyed<P>: Pattern<Settings = keyed::Settings<P::Settings>>,
    P: Configurable + keyed::PerKey,
{
    Box::new(Typed::<Keyed<P>, _> {
        policies,
        settings: |policy| policy.settings.clone(),
        sentence: |policy| P::sentence(&policy.settings.each),
    })
}

struct Typed<'a, P: Pattern, Policy> {
    policies: &'a BTreeMap<String, Policy>,
    settings: fn(&Policy) -> P::Settings,
    sentence: fn(&Policy) -> String,
}

impl<P: Pattern, Policy> PolicyMap for Typed<'_, P, Policy> {
    fn contains(&self, name: &str) -> bool {
        self.policies.contains_key(name)
    }

    fn sentence(&self, name: &str) -> Option<String> {
        self.policies.get(name).map(self.sentence)
    }

    fn configure(&self, registry: &Registry) -> Result<(), RegistryError> {
        for (name, policy) in self.policies {
            registry.configure::<P>(name, (self.settings)(policy))?;
        }
        Ok(())
    }

    fn remove_all_but(&self, kept: &dyn PolicyMap, registry: &Registry) {
        for name in self.policies.keys().filter(|name| !kept.contains(name)) {
            registry.remove::<P>(name);
        }
    }
}

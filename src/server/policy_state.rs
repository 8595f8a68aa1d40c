//! The policy in force, and where it came from.

use crate::policy::Policy;

#[derive(Clone, Default)]
pub struct PolicyState {
    pub policy: Policy,
    /// The file or ConfigMap, if there is one.
    pub source: Option<String>,
    /// Why the source's present content is not in force.
    pub error: Option<String>,
}

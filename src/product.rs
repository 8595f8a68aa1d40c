//! The names by which churnguard knows its own marks in a cluster.

pub const NAME: &str = "churnguard";
/// Set on an object that has a finding, where the policy asks for that.
pub const FINDING_ANNOTATION: &str = "churnguard.io/finding";

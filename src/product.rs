//! The names by which churnguard knows its own marks in a cluster.

pub const NAME: &str = "churnguard";
/// Set on an object that has a finding, where the policy asks for that.
pub const FINDING_ANNOTATION: &str = "churnguard.io/finding";
/// A namespace opts out with this label set to `true`.
pub const IGNORE_LABEL: &str = "churnguard.io/ignore";
/// A dry run of a ConfigMap with this name is answered with the warning below, which proves that its review arrived.
pub const PROBE_NAME: &str = "churnguard-probe";
pub const PROBE_ANSWER: &str = "churnguard received the probe";

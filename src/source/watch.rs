//! Writes that are learned of through a watch, which does not name the user.

use std::borrow::Cow;

use crate::write::{Body, ManagerSource, Operation, Outcome, UNKNOWN_USER, Write, changed_manager, split_api_version};

/// `last_manager` made the previous change to this object.
pub fn write_of<'a>(
    resource: &'a str,
    api_version: &'a str,
    old: Option<Body<'a>>,
    new: Option<Body<'a>>,
    last_manager: Option<&'a str>,
) -> Write<'a> {
    let (group, version) = split_api_version(api_version);
    let body = new.as_ref().or(old.as_ref()).map(|body| body.value);
    let mut write = Write {
        operation: match (&old, &new) {
            (None, _) => Operation::Create,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        },
        outcome: Outcome::Succeeded,
        group: group.into(),
        version: version.into(),
        resource: resource.into(),
        kind: body.map(|body| body.string("kind")).unwrap_or_default(),
        namespace: body.map(|body| body.string_at(&["metadata", "namespace"])).unwrap_or_default(),
        user: UNKNOWN_USER.into(),
        old,
        new,
        ..Write::default()
    };
    if let Some(new) = &write.new {
        let reporter = write.event().map(|event| (event.reporter, ManagerSource::Reporter));
        let inferred =
            || changed_manager(write.old.as_ref(), new).map(|manager| (manager, ManagerSource::ManagedFields));
        // A value that changes while no field changes hands was changed by its owner, within the same second.
        let repeated = || {
            last_manager
                .filter(|_| !write.moves_managed_fields())
                .map(|manager| (Cow::from(manager), ManagerSource::LastSeen))
        };
        write.manager = reporter.filter(|(name, _)| !name.is_empty()).or_else(inferred).or_else(repeated);
    }
    write.complete()
}

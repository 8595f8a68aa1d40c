//! Writes that are learned of through a watch, which does not name the user.

use std::borrow::Cow;

use serde_json::json;

use super::{ownership::claims, review::WATCHED_KEY};
use crate::{
    change::{Diff, PathPart, parts_of},
    json::{Document, Value},
    time::Time,
    write::{Body, Kind, ManagerSource, Operation, Outcome, UNKNOWN_USER, Write, changed_manager, split_api_version},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Happening {
    Added,
    Modified,
    Deleted,
}

impl Happening {
    /// By a watch event's `type`.
    pub fn named(name: &str) -> Option<Self> {
        let all = [("ADDED", Self::Added), ("MODIFIED", Self::Modified), ("DELETED", Self::Deleted)];
        all.into_iter().find(|(known, _)| *known == name).map(|(_, happening)| happening)
    }
}

/// The managedFields entry that was touched last, and when.
pub fn newest_entry<'a>(object: &Body<'a>) -> Option<(Time, Value<'a>)> {
    let entries = object.metadata.managed_fields?.children();
    entries.filter_map(|entry| Some((Time::parse(&entry.string("time"))?, entry))).max_by_key(|(time, _)| *time)
}

/// The write as a review, for a recording.
pub fn review_of(write: &Write<'_>, uid: &str) -> Option<Document> {
    let operation = match write.operation {
        Operation::Create => "CREATE",
        Operation::Update => "UPDATE",
        Operation::Delete => "DELETE",
    };
    let (manager, source) = write.manager.clone().unzip();
    let head = json!({
        "uid": uid, "operation": operation, "namespace": write.namespace, "name": write.name, "subResource": write.subresource,
        "kind": {"group": write.group, "version": write.version, "kind": write.kind},
        "resource": {"group": write.group, "version": write.version, "resource": write.resource},
        "userInfo": {"username": write.user}, "options": {"fieldManager": manager},
        WATCHED_KEY: {"managerSource": source, "untimed": write.is_untimed},
    });
    let [old, new] = [&write.old, &write.new].map(|body| body.as_ref().map_or("null", |body| body.value.raw()));
    let head = head.to_string();
    Document::parse(format!(r#"{{"request":{},"object":{new},"oldObject":{old}}}}}"#, head.strip_suffix('}')?)).ok()
}

/// The write behind one event of a watch. `old` is the object as it was last seen.
pub fn write_for<'a>(
    kind: &'a Kind,
    happening: Happening,
    old: Option<Body<'a>>,
    new: Body<'a>,
    last_manager: Option<&'a str>,
) -> Write<'a> {
    // What a pod's status says while it shuts down is no sign that it had finished.
    let begins_deletion = new.metadata.deleting && old.as_ref().is_none_or(|old| !old.metadata.deleting);
    let (newest, is_first_sight) = (newest_entry(&new), old.is_none() && happening == Happening::Modified);
    let (old, new) = match happening {
        _ if kind.is_events() => (None, Some(new)),
        Happening::Modified if begins_deletion => (old.or(Some(new)), None),
        Happening::Deleted => (Some(new), None),
        Happening::Added | Happening::Modified => (old, Some(new)),
    };
    let mut write =
        Write { kind: kind.kind.as_str().into(), ..write_of(&kind.plural, &kind.api_version, old, new, last_manager) };
    if is_first_sight && write.new.is_some() && !kind.is_events() {
        write.operation = Operation::Update;
        write.manager = newest.map(|(_, entry)| (entry.string("manager"), ManagerSource::ManagedFields));
    }
    if write.operation == Operation::Update {
        let is_status = |(_, entry): &(Time, Value<'_>)| {
            entry.string("subresource") == "status"
                && write.manager.as_ref().is_some_and(|(name, _)| entry.string("manager") == *name)
        };
        let has_same_generation = write.old.as_ref().zip(write.new.as_ref()).is_none_or(|(old, new)| {
            let [old, new] =
                [old, new].map(|body| body.value.at(&["metadata", "generation"]).and_then(|it| it.as_i64()));
            old == new
        });
        if newest.as_ref().is_some_and(is_status) && has_same_generation {
            write.subresource = "status".into();
        }
        // Its metadata alone would make a change of its data look like none.
        if kind.is_metadata_only {
            (write.old, write.new) = (None, None);
        }
    }
    write
}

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
        let repeated = || repeating_manager(&write, last_manager).map(|manager| (manager, ManagerSource::LastSeen));
        write.manager = reporter.filter(|(name, _)| !name.is_empty()).or_else(inferred).or_else(repeated);
    }
    write.complete();
    write
}

/// Who made a change that touched no managedFields entry, as a second one within a second or a removal does.
fn repeating_manager<'a>(write: &Write<'a>, last_manager: Option<&'a str>) -> Option<Cow<'a, str>> {
    let (old, new) = write.old.as_ref().zip(write.new.as_ref())?;
    let [before, after] = [old, new].map(|body| body.value.get("status").map(Value::fingerprint));
    let is_status = before != after;
    let owns_that_part = |entry: &Value<'_>| {
        entry
            .get("fieldsV1")
            .is_some_and(|fields| fields.children().any(|part| (part.raw_key() == b"f:status") == is_status))
    };
    let owners: Vec<_> =
        old.metadata.managed_fields?.children().filter(owns_that_part).map(|entry| entry.string("manager")).collect();
    match &owners[..] {
        [only] if is_status => Some(only.clone()),
        // A value that changes while no field changes hands was changed by its owner.
        _ => last_manager.filter(|last| !write.moves_managed_fields() && owns_changes(last, old, new)).map(Cow::from),
    }
}

/// A field may have no owner: once a count has been scaled to zero, no later scaling leaves an entry.
fn owns_changes(manager: &str, old: &Body<'_>, new: &Body<'_>) -> bool {
    let own: Vec<_> = claims(old).filter(|claim| claim.writer().name() == manager).collect();
    let owns = |path: &str| {
        // managedFields may know a list's items by other keys.
        let end = parts_of(path).take_while(|(part, _)| matches!(part, PathPart::Key(_))).last();
        own.iter().any(|claim| claim.covers(&path[..end.map_or(0, |(_, end)| end)]))
    };
    !own.is_empty() && Diff::between(old.value, new.value, Time(0)).changes.iter().all(|change| owns(&change.path))
}

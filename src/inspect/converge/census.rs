//! Who has written the objects in scope, at any time.

use std::collections::{BTreeMap, BTreeSet};

use super::cast::{Cast, is_platform, is_tool};
use crate::{
    source::ownership::{claims, named},
    write::{Body, Writer},
};

#[derive(Default)]
pub struct Census {
    /// By resource, the field managers of its objects.
    managers: BTreeMap<String, BTreeSet<String>>,
    /// The resources in which the platform writes a status or a scale.
    tended: BTreeSet<String>,
    /// The managers that write as a controller does: a status, a finalizer, a child, or the content of another's object.
    controllers: BTreeSet<String>,
}

impl Census {
    pub fn meet(&mut self, resource: &str, object: &Body<'_>) {
        let managers = self.managers.entry(resource.into()).or_default();
        let writers: Vec<_> = claims(object).map(|claim| (claim, claim.writer())).collect();
        for (claim, writer) in &writers {
            managers.insert(writer.name().into());
            let is_shared = writers.iter().any(|(_, other)| !is_platform(other) && other.manager != writer.manager);
            let has = |paths: &[&str]| paths.iter().any(|path| claim.covers(path));
            if is_platform(writer) {
                self.tended.extend((!claim.is_through("")).then(|| resource.into()));
            } else if has(&["status", "metadata.finalizers", "metadata.ownerReferences"])
                || (is_shared && !is_tool(writer) && has(&["spec", "data"]))
            {
                self.controllers.insert(writer.name().into());
            }
        }
    }

    /// For a write that may have left no trace in its object's managedFields.
    pub fn credit(&mut self, resource: &str, writer: &Writer) {
        self.managers.entry(resource.into()).or_default().insert(writer.name().into());
    }

    /// The resources with an object that an operator could be at work on.
    pub fn in_play(&self) -> impl Iterator<Item = &str> {
        let is_someone_s = |name: &String| !is_platform(&named(Some(name)));
        self.managers.iter().filter(move |(_, names)| names.iter().any(is_someone_s)).map(|(resource, _)| &**resource)
    }

    pub fn is_tended(&self, resource: &str) -> bool {
        self.tended.contains(resource)
    }

    pub fn writers_of(&self, resource: &str) -> impl Iterator<Item = Writer> {
        self.managers.get(resource).into_iter().flatten().map(|name| named(Some(name)))
    }

    /// Without the platform's.
    pub fn writers(&self) -> Vec<Writer> {
        let names: BTreeSet<_> = self.managers.values().flatten().collect();
        names.into_iter().map(|name| named(Some(name))).filter(|writer| !is_platform(writer)).collect()
    }

    pub fn is_controller(&self, writer: &Writer) -> bool {
        self.controllers.contains(writer.name())
    }

    /// The writers that have left an operator's marks.
    pub fn operators(&self, cast: &Cast) -> Vec<String> {
        let is_marked =
            |writer: &&Writer| cast.is_operator(writer) && (cast.is_narrowed() || self.is_controller(writer));
        self.writers().iter().filter(is_marked).map(|writer| writer.name().into()).collect()
    }
}

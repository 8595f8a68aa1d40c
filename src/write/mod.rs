//! A write, whichever source it came from: who sent what, and where.

mod metadata;
mod object;
mod selector;
mod writer;

use std::borrow::Cow;

pub use metadata::Metadata;
pub use object::{ObjectRef, guess_resource, object_key, qualified, split_api_version};
pub use selector::{Labels, Selector, labels_of};
pub use writer::{ManagerSource, UNKNOWN_USER, Writer, changed_manager};

use crate::json::Value;

#[derive(Clone, Default)]
pub struct Write<'a> {
    pub operation: Operation,
    pub outcome: Outcome,
    pub dry_run: bool,
    pub group: Cow<'a, str>,
    pub version: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    pub subresource: Cow<'a, str>,
    /// The kind of the body, which for a subresource may not be the object's.
    pub kind: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub user: Cow<'a, str>,
    pub groups: Option<Value<'a>>,
    pub pod: Option<Cow<'a, str>>,
    /// The field manager, where the source itself knows it.
    pub manager: Option<(Cow<'a, str>, ManagerSource)>,
    pub new: Option<Body<'a>>,
    pub old: Option<Body<'a>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    Create,
    #[default]
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// An admission review: the write may still fail.
    #[default]
    Attempted,
    Succeeded,
    AlreadyExists,
    Conflict,
    Failed,
}

/// An object with its metadata picked out.
#[derive(Clone)]
pub struct Body<'a> {
    pub value: Value<'a>,
    pub metadata: Metadata<'a>,
}

impl<'a> Body<'a> {
    pub fn of(value: Value<'a>) -> Option<Self> {
        value.is_object().then(|| Self { value, metadata: Metadata::of(value) })
    }
}

impl<'a> Write<'a> {
    /// Reads a `UserInfo`.
    pub fn set_user(&mut self, info: Value<'a>) {
        self.user = info.string("username");
        self.groups = info.get("groups");
        self.pod =
            info.get("extra").and_then(|extra| extra.items("authentication.kubernetes.io/pod-name").next()?.as_str());
    }

    /// Fills in what a request may leave out or state oddly.
    pub fn complete(mut self) -> Self {
        if self.name.is_empty() {
            self.name = self.body().map(|body| body.metadata.name.clone()).unwrap_or_default();
        }
        // A request about a Namespace names it as its namespace too.
        if self.is("", "namespaces") {
            self.namespace = "".into();
        }
        self
    }

    pub fn is(&self, group: &str, resource: &str) -> bool {
        self.resource == resource && self.group == group
    }

    pub fn is_event(&self) -> bool {
        self.is("", "events") || self.is("events.k8s.io", "events")
    }

    pub fn is_scale(&self) -> bool {
        self.subresource == "scale"
    }

    /// Whether the body is the object itself, and not a Scale, Binding or Eviction.
    pub fn carries_object(&self) -> bool {
        self.subresource.is_empty() || (self.operation == Operation::Update && !self.is_scale())
    }

    /// The object as written or, for a deletion, as it was.
    pub fn body(&self) -> Option<&Body<'a>> {
        self.new.as_ref().or(self.old.as_ref())
    }

    pub fn key(&self) -> u64 {
        object_key(&self.group, &self.resource, &self.namespace, &self.name)
    }

    /// Whether managedFields differ, which makes the API server store even an otherwise empty update.
    pub fn moves_managed_fields(&self) -> bool {
        let managed = |body: &Option<Body<'a>>| body.as_ref().and_then(|body| body.metadata.managed_fields);
        match (managed(&self.old), managed(&self.new)) {
            (Some(old), Some(new)) => !old.same_bytes(new) && old.fingerprint() != new.fingerprint(),
            (old, new) => old.is_some() != new.is_some(),
        }
    }
}

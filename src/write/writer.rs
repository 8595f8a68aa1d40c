//! Who wrote.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{manager::ManagerSource, request::Write};
use crate::{
    json::Value,
    software::{Caller, Role, Roles},
    text::shortened,
};

/// Stands for the user of a write that was seen through a watch.
pub const UNKNOWN_USER: &str = "(unknown)";

const SERVICE_ACCOUNT: &str = "system:serviceaccount:";
const MAX_GROUPS: usize = 256;

pub type Writers = SmallVec<[Arc<Writer>; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Writer {
    pub user: CompactString,
    pub manager: Option<CompactString>,
    pub manager_source: Option<ManagerSource>,
    pub pod: Option<CompactString>,
    #[serde(skip)]
    pub groups: Vec<CompactString>,
    #[serde(skip)]
    pub roles: KnownRoles,
}

/// Worked out when first asked for. They follow from the rest of a writer, so they play no part in comparing two.
#[derive(Clone, Debug, Default)]
pub struct KnownRoles(OnceLock<Roles>);

impl PartialEq for KnownRoles {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Writer {
    pub fn new(write: &Write<'_>, manager: Option<(&str, ManagerSource)>) -> Self {
        let bounded = |text: &str| CompactString::from(shortened(text, 512));
        Self {
            user: bounded(&write.user),
            manager: manager.map(|(name, _)| bounded(name)),
            manager_source: manager.map(|(_, source)| source),
            pod: write.pod.as_deref().map(bounded),
            groups: groups(write).map(|group| bounded(&group)).collect(),
            roles: KnownRoles::default(),
        }
    }

    /// Whether `new` would make this same writer.
    pub fn describes(&self, write: &Write<'_>, manager: Option<(&str, ManagerSource)>) -> bool {
        self.user == write.user
            && self.pod.as_deref() == write.pod.as_deref()
            && self.manager.as_deref().zip(self.manager_source) == manager
            && groups(write).eq(self.groups.iter().map(CompactString::as_str))
    }

    /// The same user and, as far as anyone knows, the same manager.
    pub fn same_program(&self, other: &Self) -> bool {
        let is_sure = |writer: &Self| writer.manager_source.is_some_and(|source| source != ManagerSource::LastSeen);
        // With no user to go by, the manager is all that tells two writers apart.
        self.user == other.user
            && (self.manager == other.manager || (self.user != UNKNOWN_USER && !(is_sure(self) && is_sure(other))))
    }

    pub fn same_process(&self, other: &Self) -> bool {
        self.same_program(other) && self.pod == other.pod
    }

    pub fn is_service_account(&self) -> bool {
        self.user.starts_with(SERVICE_ACCOUNT)
    }

    pub fn is(&self, role: Role) -> bool {
        self.roles.0.get_or_init(|| self.caller().roles()).has(role)
    }

    /// Neither a service account nor a part of the platform. A watch names no user, so it shows no person.
    pub fn is_person(&self) -> bool {
        !self.is_service_account() && !self.is(Role::Platform) && !self.is_unknown()
    }

    /// The write was seen through a watch, which names no user.
    pub fn is_unknown(&self) -> bool {
        self.user == UNKNOWN_USER
    }

    /// Not even a field manager is known, as for a removal that is seen through a watch.
    pub fn is_anonymous(&self) -> bool {
        self.manager.is_none() && self.is_unknown()
    }

    /// What a refusal leaves half done, where that is known.
    pub fn when_refused(&self) -> Option<&'static str> {
        self.caller().when_refused()
    }

    pub fn caller(&self) -> Caller<'_, CompactString> {
        Caller { user: &self.user, manager: self.manager.as_deref(), groups: &self.groups }
    }

    /// The user or, where a watch names none, the manager.
    pub fn user_or_manager(&self) -> &str {
        if self.user == UNKNOWN_USER { self.name() } else { &self.user }
    }

    /// The name that an operator would know this writer by.
    pub fn name(&self) -> &str {
        let account =
            if self.is_service_account() { self.user.rsplit(':').next().unwrap_or_default() } else { &self.user };
        match self.manager.as_deref() {
            Some(manager) if self.user == UNKNOWN_USER => manager,
            Some(manager) if !self.is(Role::Library) => manager,
            _ => account,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.user.len()
            + self.groups.iter().map(|group| size_of::<CompactString>() + group.len()).sum::<usize>()
            + 64
    }
}

fn groups<'a>(write: &Write<'a>) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
    write.groups.into_iter().flat_map(Value::children).filter_map(Value::as_str).take(MAX_GROUPS)
}

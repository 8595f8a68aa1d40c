//! One object's writes, each with its changes and with whose change it undoes.

use std::collections::VecDeque;

use crate::{
    change::{ChangeKind, Diff},
    finding::{Edit, HashKey, Reveal},
    key::{FieldKey, ObjectKey},
    policy::{Policy, Scope, ShowValues, Subject},
    time::Time,
    write::{ManagerSource, Operation, Outcome, Selection, Write, Writer, changed_manager, qualified},
};

const MAX_EDITS: usize = 8;
const REMEMBERED_CHANGES: usize = 256;

pub struct Tracer {
    selection: Selection,
    namespace: Option<String>,
    policy: Policy,
    key: HashKey,
    /// The latest changes: the field, the value that it had, and who replaced that.
    earlier: VecDeque<(ObjectKey, FieldKey, u64, String)>,
}

pub struct Entry {
    pub time: Time,
    /// The time is only the earliest that it can have been.
    pub is_untimed: bool,
    pub namespace: String,
    pub writer: Writer,
    pub deed: Deed,
}

pub enum Deed {
    Created,
    Deleted,
    /// There is nothing to compare: it is the first sight of the object, or the source has no bodies.
    Written,
    Changed {
        subresource: String,
        edits: Vec<Edit>,
        more: usize,
        undoes: Option<String>,
    },
}

impl Tracer {
    pub fn new(selection: Selection, namespace: Option<String>) -> Self {
        Self { selection, namespace, policy: Policy::default(), key: HashKey::random(), earlier: VecDeque::new() }
    }

    /// The same, with nothing seen yet.
    pub fn afresh(&self) -> Self {
        Self::new(self.selection.clone(), self.namespace.clone())
    }

    /// `None` for a write to another object, or one that was not stored.
    pub fn entry(&mut self, write: &Write<'_>, time: Time) -> Option<Entry> {
        let is_wanted = self.selection.picks_object(&write.group, &write.resource, &write.kind, &write.name)
            && self
                .namespace
                .as_ref()
                .is_none_or(|namespace| write.namespace.is_empty() || write.namespace == *namespace);
        if !is_wanted || write.is_passed_over() || !matches!(write.outcome, Outcome::Attempted | Outcome::Succeeded) {
            return None;
        }
        let inferred = write.new.as_ref().and_then(|new| changed_manager(write.old.as_ref(), new));
        let manager = write.manager.as_ref().map(|(name, source)| (&**name, *source));
        let writer = Writer::new(
            write,
            manager.or(inferred.as_deref().map(|name| (name, ManagerSource::ManagedFields))),
            &self.policy.groups,
        );
        let deed = match (write.operation, write.old.as_ref().zip(write.new.as_ref())) {
            (Operation::Create, _) if write.subresource.is_empty() => Deed::Created,
            (Operation::Create | Operation::Delete, _) => Deed::Deleted,
            (Operation::Update, None) => Deed::Written,
            (Operation::Update, Some((old, new))) if write.is_scale() => {
                self.changed(write, &writer, Diff::of_scale(old.value, new.value, &["spec", "replicas"]))
            }
            (Operation::Update, Some((old, new))) => {
                self.changed(write, &writer, Diff::between(old.value, new.value, time))
            }
        };
        if matches!(deed, Deed::Created) {
            self.earlier.retain(|(object, ..)| *object != write.key());
        }
        Some(Entry { time, is_untimed: write.is_untimed, namespace: write.namespace.to_string(), writer, deed })
    }

    fn changed(&mut self, write: &Write<'_>, writer: &Writer, Diff { mut changes, .. }: Diff<'_>) -> Deed {
        let has_more_than_echoes = changes.iter().any(|change| !change.is_echo());
        changes.retain(|change| change.kind != ChangeKind::Members && !(has_more_than_echoes && change.is_echo()));
        let undone = changes.iter().find_map(|change| {
            let last = self
                .earlier
                .iter()
                .rev()
                .find(|(object, field, ..)| (*object, *field) == (write.key(), change.field))?;
            (last.2 == change.to).then(|| last.3.clone())
        });
        self.earlier
            .extend(changes.iter().map(|change| (write.key(), change.field, change.from, writer.name().to_owned())));
        self.earlier.drain(..self.earlier.len().saturating_sub(REMEMBERED_CHANGES));

        // The reader can read this object anyway, so all but a Secret's values show.
        let resource = qualified(&write.group, &write.resource);
        let scope = Scope::new(&self.policy, Subject::new(&resource, &write.namespace, &write.name, writer));
        let mut reveal = Reveal::new(&self.key, &scope, write);
        reveal.setting = ShowValues::All;
        let edits = changes.iter().take(MAX_EDITS).map(|change| Edit::of(change, &reveal)).collect();
        Deed::Changed {
            subresource: write.subresource.to_string(),
            edits,
            more: changes.len().saturating_sub(MAX_EDITS),
            undoes: undone,
        }
    }
}

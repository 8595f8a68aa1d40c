//! `recreate`, and the `noop` that creates what exists: the comings and goings of one name.

use std::sync::Arc;

use crate::{
    time::{Span, Time},
    write::Writer,
};

const JUST_NOW: Span = Span::minutes(2);
/// How long a creator may take to notice that someone else removed its new object.
const SLOW_CREATOR: Span = Span::minutes(30);

#[derive(Debug, Default)]
pub struct Life {
    pub exists: bool,
    /// The object that now has the name took it from one just deleted.
    pub is_recreation: bool,
    deletion: Option<Deletion>,
}

#[derive(Debug)]
struct Deletion {
    by: Arc<Writer>,
    at: Time,
    was_newborn: bool,
}

impl Life {
    pub fn delete(&mut self, by: &Arc<Writer>, born: Option<Time>, now: Time) {
        self.deletion =
            Some(Deletion { by: by.clone(), at: now, was_newborn: born.is_some_and(|born| now - born <= JUST_NOW) });
        self.exists = false;
    }

    /// A deletion lasts until the last finalizer goes, and stays charged to whoever began it.
    pub fn linger(&mut self, now: Time) {
        self.exists = false;
        self.deletion.iter_mut().for_each(|deletion| deletion.at = now);
    }

    /// Who deleted the name, if creating it now would be a recreation.
    pub fn deleter(&self, creator: &Writer, now: Time) -> Option<Arc<Writer>> {
        let deletion = self.deletion.as_ref().filter(|_| !self.exists)?;
        let patience = if deletion.was_newborn && deletion.by.user != creator.user { SLOW_CREATOR } else { JUST_NOW };
        (now - deletion.at <= patience).then(|| deletion.by.clone())
    }
}

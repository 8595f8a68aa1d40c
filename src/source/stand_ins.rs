//! The stand-ins of one cluster, bounded in bytes.
//!
//! An object is often written again soon. So the latest are kept as the events that showed them, with their index,
//! and only the older ones as text, which takes a fifth of the room.

use std::sync::Arc;

use super::stand_in::Unseen;
use crate::{
    json::{Document, Place, Value},
    store::Recent,
};

const INDEXED_BYTES: usize = 16 << 20;
const TEXT_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct StandIn {
    /// The object, or the audit event whose response it is.
    pub document: Arc<Document>,
    pub place: Place,
    pub unseen: Unseen,
}

pub struct StandIns {
    indexed: Recent<StandIn>,
    texts: Recent<(String, Unseen)>,
}

impl StandIn {
    fn of_object(object: Document, unseen: Unseen) -> Self {
        Self { document: object.into(), place: Place::default(), unseen }
    }

    pub fn object(&self) -> Value<'_> {
        self.document.value_at(self.place)
    }
}

impl StandIns {
    pub fn get(&mut self, key: u64) -> Option<StandIn> {
        self.indexed.get(key).cloned().or_else(|| {
            let (text, unseen) = self.texts.get(key)?;
            Some(StandIn::of_object(Document::parse(text.clone()).ok()?, *unseen))
        })
    }

    pub fn insert(&mut self, key: u64, stand_in: StandIn) {
        self.texts.remove(key);
        for (key, older) in self.indexed.insert(key, stand_in.document.heap_bytes(), stand_in) {
            self.insert_text(key, older.object().raw(), older.unseen);
        }
    }

    pub fn insert_text(&mut self, key: u64, object: &str, unseen: Unseen) {
        self.indexed.remove(key);
        self.texts.insert(key, object.len(), (object.into(), unseen));
    }

    pub fn remove(&mut self, key: u64) {
        self.indexed.remove(key);
        self.texts.remove(key);
    }
}

impl Default for StandIns {
    fn default() -> Self {
        Self { indexed: Recent::new(INDEXED_BYTES), texts: Recent::new(TEXT_BYTES) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_stand_in_is_kept_as_text_and_the_oldest_is_forgotten() {
        let (mut stand_ins, padding) = (StandIns::default(), "x".repeat(1 << 20));
        let unseen = Unseen { status: true, ..Unseen::default() };
        for key in 0..100 {
            let event =
                Document::parse(format!(r#"{{"responseObject":{{"n":{key},"padding":"{padding}"}}}}"#)).unwrap();
            let place = event.root().get("responseObject").unwrap().place();
            stand_ins.insert(key, StandIn { document: event.into(), place, unseen });
        }
        let number = |it: StandIn| it.object().get("n")?.as_i64().filter(|_| it.unseen == unseen);
        assert_eq!([0, 50, 99].map(|key| stand_ins.get(key).and_then(number)), [None, Some(50), Some(99)]);
    }
}

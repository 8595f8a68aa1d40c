//! The latest few contents with which a name was made again, or with which a pile was added to.

use serde::{Deserialize, Serialize};

/// The newest first. Zero is none.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gists([u32; 4]);

impl Gists {
    pub fn is_empty(&self) -> bool {
        self.0[0] == 0
    }

    /// Says whether it differs from all those before it, if there are any. `None` forgets them.
    pub fn note(&mut self, gist: Option<u64>) -> bool {
        let (had_any, [first, second, third, _]) = (!self.is_empty(), self.0);
        match gist.map(|gist| gist as u32 | 1) {
            Some(gist) if self.0.contains(&gist) => return false,
            Some(gist) => self.0 = [gist, first, second, third],
            None => *self = Self::default(),
        }
        had_any && gist.is_some()
    }
}

//! A key is a 64-bit hash that stands for a name. Each sort of name has its own type, so none is taken for another.
//!
//! Object and field keys are stored with findings, so their recipes are part of that format.

use std::fmt;

use crate::text::hash_of;

macro_rules! keys {
    ($($(#[$doc:meta])* $name:ident $(= of($($part:ident),+))?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u64);

        $(impl $name {
            pub fn of($($part: &str),+) -> Self {
                Self(hash_of([$($part),+]))
            }
        })?

        impl From<$name> for u64 {
            fn from(key: $name) -> Self {
                key.0
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

keys! {
    /// An object's name, which outlives the object when that is recreated.
    ObjectKey = of(group, resource, namespace, name);
    /// Tells apart the objects that have had one name.
    UidKey = of(uid);
    ResourceKey = of(group, resource);
    NamespaceKey = of(namespace);
    UserKey = of(user);
    /// What `writerBudgets` count by.
    UserInNamespaceKey = of(user, namespace);
    /// Two writers in a fight, each with the manager or pod that tells it from the other.
    PairKey = of(loser, losing_part, winner, winning_part);
    /// A field within its object. The default stands for the whole object.
    FieldKey;
    /// A policy's meaning: comments and layout do not change it.
    PolicyKey;
    /// A policy's settings of what may be shown.
    VisibilityKey;
}

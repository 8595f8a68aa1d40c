//! The policy's fixed vocabulary. Case does not matter when it is read.

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(word: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|known| known.as_str().eq_ignore_ascii_case(word.trim()));
                found.copied().ok_or_else(|| crate::yaml::unknown($what, word, &[$($word),*]))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                crate::policy::parsed(deserializer, concat!("one of" $(, " `", $word, "`")*))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "enum": [$($word),*]})
            }
        }
    };
}
pub(crate) use words;

/// Parses a string inside the visitor, where an error still gets the scalar's own place.
pub fn parsed<'de, D, T>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: std::str::FromStr<Err = String>,
{
    struct Visitor<T>(&'static str, std::marker::PhantomData<T>);
    impl<T: std::str::FromStr<Err = String>> serde::de::Visitor<'_> for Visitor<T> {
        type Value = T;
        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str(self.0)
        }
        fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    deserializer.deserialize_str(Visitor(expected, std::marker::PhantomData))
}

words!(Pattern, "pattern" {
    #[default]
    Noop = "noop",
    Timestamp = "timestamp",
    Reorder = "reorder",
    Fight = "fight",
    Flap = "flap",
    Rewrite = "rewrite",
    Recreate = "recreate",
    Turnover = "turnover",
    Runaway = "runaway",
    Event = "event",
    Conflict = "conflict",
    Writes = "writes",
});

words!(Mode, "mode" {
    #[default]
    Audit = "audit",
    Enforce = "enforce",
});

words!(
    /// Each includes those before it.
    Action, "action" {
        Log = "log",
        #[default]
        Annotate = "annotate",
        Reject = "reject",
    }
);

words!(ShowValues, "showValues setting" {
    #[default]
    Safe = "safe",
    All = "all",
    None = "none",
});

words!(ApiVersion, "apiVersion" {
    #[default]
    V1 = "churnguard.io/v1",
});

words!(DocumentKind, "kind" {
    #[default]
    Policy = "Policy",
});

impl Pattern {
    /// Whether refusing such a write can starve a reconciler of its real work.
    pub fn is_risky_to_refuse(self) -> bool {
        matches!(self, Self::Noop | Self::Rewrite | Self::Recreate | Self::Runaway | Self::Writes)
    }

    pub fn can_be_refused(self) -> bool {
        !matches!(self, Self::Turnover | Self::Event | Self::Conflict)
    }
}
